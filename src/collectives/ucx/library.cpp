#include "collectives/ucx/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/fd.hpp"
#include "base/interfaces.hpp"
#include "base/library_settings.hpp"

namespace platoon::collectives::ucx {
namespace {

constexpr const char* kLibrary = "libucp.so.0";

constexpr std::pair<const char*, const char*> kDefaults[] = {
    // The process belongs to the user, so UCX must not install signal handlers or write to
    // standard output.
    {"UCX_HANDLE_ERRORS", "none"},
    {"UCX_ERROR_SIGNALS", ""},
    {"UCX_DEBUG_SIGNO", "0"},
    {"UCX_MEMTYPE_CACHE", "no"},
    {"UCX_VFS_ENABLE", "no"},
    {"UCX_LOG_FILE", "stderr"},
    // After a failure, UCX would warn of every message left unread.
    {"UCX_LOG_LEVEL", "error"},
    // No shared-memory transports: UCX could take two containers for one host, and only the job
    // knows which workers share a host.
    {"UCX_TLS", "^sm"},
};

// UCX patches the process's allocators to keep its cache of registered memory valid. Only RDMA
// registers memory.
constexpr std::pair<const char*, const char*> kWithoutRdma[] = {
    {"UCX_MEM_EVENTS", "no"},           {"UCX_MEM_MMAP_HOOK_MODE", "none"},
    {"UCX_MEM_CUDA_HOOK_MODE", "none"}, {"UCX_MEM_MALLOC_HOOKS", "no"},
    {"UCX_MEM_MALLOC_RELOC", "no"},
};

// The user's and the site's settings.
Environment configured_settings() {
  std::error_code unknown;
  LibraryUser user{current_environment(), ".",
                   std::filesystem::read_symlink("/proc/self/exe", unknown)};
  // The process's MPI may have loaded a UCX from anywhere.
  if (void* loaded = ::dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD)) {
    char folder[PATH_MAX] = {};
    if (::dlinfo(loaded, RTLD_DI_ORIGIN, folder) == 0) user.library_folders.emplace_back(folder);
    ::dlclose(loaded);
  }
  Environment settings = read_ucx_files(user);
  settings.merge(user.environment);
  return settings;
}

Environment defaults_for(const std::string& interface, std::chrono::milliseconds host_timeout) {
  const Environment configured = configured_settings();
  Environment defaults = ucx_network_defaults(interface, host_timeout, configured);
  defaults.insert(std::begin(kDefaults), std::end(kDefaults));
  const bool has_rdma = !rdma_ports().empty();
  // By default UCX writes to a socket 8 KiB at a time, and uses a rendezvous for much larger
  // messages. These settings send a whole segment in one write. The two sizes must suit each other,
  // so neither is set if the user has set one.
  if (!configured.contains("UCX_TCP_TX_SEG_SIZE") && !configured.contains("UCX_TCP_RX_SEG_SIZE")) {
    defaults["UCX_TCP_TX_SEG_SIZE"] = defaults["UCX_TCP_RX_SEG_SIZE"] = "520k";
  }
  if (!has_rdma) {
    defaults["UCX_RNDV_THRESH"] = "520k";
    // The hooks work only together, so they are all left alone if the user has set one.
    if (std::ranges::none_of(kWithoutRdma,
                             [&](const auto& hook) { return configured.contains(hook.first); })) {
      defaults.insert(std::begin(kWithoutRdma), std::end(kWithoutRdma));
    }
  }
  // Below this size, UCX reports a send as finished while it still buffers what the socket had no
  // room for. That data would move only at this worker's next call, or never. With RDMA the
  // threshold is higher, because small data must still be copied there.
  defaults["UCX_ZCOPY_THRESH"] = has_rdma ? "8k" : "1";
  std::erase_if(defaults, [&](const auto& setting) { return configured.contains(setting.first); });
  return defaults;
}

template <class Function>
void find(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(handle, name));
  if (function == nullptr) {
    throw Error(fmt::format("this host's UCX has no {}; install UCX 1.10 or later", name));
  }
}

UcxLibrary load() {
  void* handle = ::dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Error(
        fmt::format("a job on several hosts needs UCX (Debian: libucx0), but {}", ::dlerror()));
  }
  UcxLibrary library{};
#define PLATOON_FIND(name) find(handle, #name, library.name);
  PLATOON_UCX_FUNCTIONS(PLATOON_FIND)
#undef PLATOON_FIND
  return library;
}

std::mutex environment_mutex;

}  // namespace

Loader::Loader(const std::string& network_interface, std::chrono::milliseconds host_timeout)
    : environment_lock_(environment_mutex) {
  for (const auto& [name, value] : defaults_for(network_interface, host_timeout)) {
    if (::setenv(name.c_str(), value.c_str(), 0) != 0) throw_errno("cannot set " + name);
    added_.push_back(name);
  }
}

Loader::~Loader() {
  for (const std::string& name : added_) ::unsetenv(name.c_str());
}

const UcxLibrary& Loader::library() const {
  static const UcxLibrary library = load();
  return library;
}

}  // namespace platoon::collectives::ucx
