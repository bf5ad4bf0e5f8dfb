#include "base/library_settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/fd.hpp"
#include "base/interfaces.hpp"
#include "base/text.hpp"

namespace platoon {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxSettingsBytes = std::size_t{1} << 20;

// The kernel drops a connection after this many unanswered probes, which are at most
// kLongestProbeInterval seconds apart.
constexpr int kKeepaliveProbes = 10;
constexpr std::int64_t kLongestProbeInterval = 32767;

// The `etc` folders of the installations from which the process may take its libraries.
std::set<fs::path> configuration_folders(const LibraryUser& user) {
  std::vector<std::string> siblings = user.library_folders;
  siblings.push_back(fs::path(user.program).parent_path());
  for (const char* list : {"PATH", "LD_LIBRARY_PATH"}) {
    for (std::string& folder : split(value_of(user.environment, list), ':')) {
      siblings.push_back(std::move(folder));
    }
  }
  std::set<fs::path> folders{"/etc"};
  for (const std::string& sibling : siblings) {
    if (sibling.starts_with('/')) folders.insert(fs::path(sibling + "/../etc").lexically_normal());
  }
  return folders;
}

// Collects the "NAME = VALUE" lines of one library's files.
class SettingsReader {
 public:
  // A name in the files becomes a variable's by taking `added` before it. It must then start with
  // `prefix`, which a comment never does.
  SettingsReader(const LibraryUser& user, std::string prefix, std::string added = "")
      : user_(user), prefix_(std::move(prefix)), added_(std::move(added)) {}

  void read(const fs::path& file) {
    const fs::path path = user_.folder / file;
    std::error_code absent;
    if (!fs::is_regular_file(path, absent)) return;
    for (const std::string& line : nonblank_lines(read_file_or_empty(path, kMaxSettingsBytes))) {
      const std::size_t equals = line.find('=');
      if (equals == std::string::npos || line.starts_with('#')) continue;
      const std::string_view text = line;
      const std::string name = added_ + std::string(trim(text.substr(0, equals)));
      if (name.starts_with(prefix_)) settings_[name] = trim(text.substr(equals + 1));
    }
  }

  // Reads `file` in the folder that `variable` names, if it is set.
  void read_under(const std::string& variable, const fs::path& file) {
    const std::string folder = value_of(user_.environment, variable);
    if (!folder.empty()) read(folder / file);
  }

  Environment take() { return std::move(settings_); }

 private:
  const LibraryUser& user_;
  const std::string prefix_;
  const std::string added_;
  Environment settings_;
};

Environment read_nccl_files(const LibraryUser& user) {
  SettingsReader reader(user, "NCCL_");
  const std::string named = value_of(user.environment, "NCCL_CONF_FILE");
  for (const std::string name : {"nccl.conf", "rccl.conf"}) {
    reader.read("/etc/" + name);
    if (named.empty()) reader.read_under("HOME", "." + name);
  }
  reader.read(named);
  return reader.take();
}

Environment read_libfabric_files(const LibraryUser& user) {
  SettingsReader reader(user, "FI_");
  for (const fs::path& folder : configuration_folders(user)) reader.read(folder / "libfabric.conf");
  return reader.take();
}

Environment read_openmpi_files(const LibraryUser& user) {
  SettingsReader reader(user, "OMPI_MCA_", "OMPI_MCA_");
  for (const fs::path name : {"openmpi-mca-params.conf", "openmpi-mca-params-override.conf"}) {
    for (const fs::path& folder : configuration_folders(user)) reader.read(folder / name);
    reader.read("/etc/openmpi" / name);        // Debian's place
    reader.read_under("MPI_SYSCONFIG", name);  // Red Hat's
    reader.read_under("OPAL_PREFIX", "etc" / name);
    reader.read_under("OPAL_SYSCONFDIR", name);
  }
  reader.read_under("HOME", ".openmpi/mca-params.conf");
  for (const char* list : {"OMPI_MCA_mca_base_param_files", "OMPI_MCA_mca_param_files"}) {
    // Open MPI 4 parts the list with commas or colons, and Open MPI 5 with commas.
    std::string files = value_of(user.environment, list);
    std::ranges::replace(files, ':', ',');
    for (const std::string& file : split(files, ',')) reader.read(file);
  }
  return reader.take();
}

bool is_bridge(const std::string& interface) {
  return ::access(("/sys/class/net/" + interface + "/bridge").c_str(), F_OK) == 0;
}

}  // namespace

Environment read_ucx_files(const LibraryUser& user) {
  SettingsReader reader(user, "UCX_");
  for (const fs::path& folder : configuration_folders(user)) {
    reader.read(folder / "ucx.conf");  // the place of early versions
    reader.read(folder / "ucx/ucx.conf");
  }
  reader.read_under("HOME", "ucx.conf");
  reader.read_under("UCX_CONFIG_DIR", "ucx.conf");
  reader.read("ucx.conf");
  return reader.take();
}

Environment read_library_files(const LibraryUser& user) {
  Environment settings;
  for (const auto read_files :
       {read_nccl_files, read_ucx_files, read_libfabric_files, read_openmpi_files}) {
    settings.merge(read_files(user));
  }
  return settings;
}

Environment ucx_network_defaults(const std::string& interface,
                                 std::chrono::milliseconds host_timeout,
                                 const Environment& configured) {
  // An outage can begin just before the first probe, so the last must come a whole timeout later.
  const std::int64_t timeout = std::chrono::ceil<std::chrono::seconds>(host_timeout).count();
  const std::int64_t interval =
      std::clamp<std::int64_t>(timeout / (kKeepaliveProbes - 1) + 1, 2, kLongestProbeInterval);
  Environment defaults{
      {"UCX_TCP_KEEPCNT", std::to_string(kKeepaliveProbes)},
      {"UCX_TCP_KEEPINTVL", std::to_string(interval) + "s"},
      // UCX's own keepalive sends messages, which RDMA gives up within seconds. A year turns it off
      // in every version, of which some refuse 0 and others "inf".
      {"UCX_KEEPALIVE_INTERVAL", "31536000s"},
      // Not every version of UCX knows all of Platoon's settings.
      {"UCX_WARN_UNUSED_ENV_VARS", "no"},
  };
  // From version 1.16, UCX passes over bridges even if they are named.
  if (is_bridge(interface)) defaults["UCX_TCP_BRIDGE_ENABLE"] = "y";
  // Left to itself, UCX may try Docker's bridge.
  if (!interface.empty() && !configured.contains("UCX_NET_DEVICES")) {
    defaults["UCX_NET_DEVICES"] = interface + rdma_ports();
    // An RDMA port in the list may be down, which is no reason for a warning.
    defaults["UCX_WARN_INVALID_CONFIG"] = "no";
  }
  std::erase_if(defaults, [&](const auto& setting) { return configured.contains(setting.first); });
  return defaults;
}

}  // namespace platoon
