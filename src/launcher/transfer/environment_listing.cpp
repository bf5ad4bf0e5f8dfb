#include "launcher/transfer/environment_listing.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <deque>
#include <filesystem>
#include <map>
#include <set>

#include "base/elf_file.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "launcher/hosts/launcher_cache.hpp"
#include "link/files/relocation.hpp"
#include "link/project_paths.hpp"

namespace platoon::launcher {
namespace {

constexpr std::string_view kIndexTag = "platoon-environment-index 1\n";
constexpr std::size_t kMaxIndexBytes = std::size_t{1} << 30;

// The C library and the GPUs' drivers must be the host's own.
constexpr std::string_view kHostsOwnLibraries[] = {
    "ld-",        "libc.",       "libm.",    "libdl.",  "libpthread.", "librt.",     "libutil.",
    "libresolv.", "libnsl.so.1", "libmvec.", "libanl.", "libcuda.",    "libnvidia-", "libnvcuvid."};

// What is learnt by reading a file.
struct FileFacts {
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;  // a package's files have the same time in every installation
  std::string hash;
  bool names_prefix = false;
  ElfNeeds needs;
  static auto fields(auto& self) {
    return std::tie(self.modified_ns, self.changed_ns, self.hash, self.names_prefix, self.needs);
  }
};

struct FileIndex {
  std::vector<std::string> folders;  // those that `names_prefix` is about
  std::map<std::string, FileFacts> files;
  static auto fields(auto& self) { return std::tie(self.folders, self.files); }
};

FileIndex read_index(const std::string& path) {
  const std::string bytes = read_file_or_empty(path, kMaxIndexBytes);
  try {
    if (bytes.starts_with(kIndexTag))
      return wire::decode<FileIndex>(std::string_view(bytes).substr(kIndexTag.size()));
  } catch (const wire::Malformed&) {
    // It is begun afresh.
  }
  return {};
}

FileFacts read_facts(const link::FileEntry& entry, const std::vector<std::string>& folders) {
  FileFacts facts{entry.modified_ns, entry.changed_ns};
  const bool may_be_rewritten = !link::is_python_cache(entry.path);
  facts.names_prefix = link::is_venv_configuration(entry.path);
  link::ContentHash hash;
  std::string window;  // with the end of the piece before, since a path may straddle two
  bool is_first = true;
  bool is_elf = false;
  link::read_in_pieces(entry.path, [&](std::string_view piece) {
    hash.add(piece);
    if (std::exchange(is_first, false)) is_elf = piece.starts_with("\177ELF");
    if (!may_be_rewritten || facts.names_prefix) return;
    window.erase(0, window.size() - std::min<std::size_t>(window.size(), PATH_MAX));
    window += piece;
    facts.names_prefix = std::ranges::any_of(folders, [&](const std::string& folder) {
      return ::memmem(window.data(), window.size(), folder.data(), folder.size()) != nullptr;
    });
  });
  facts.hash = hash.hex();
  if (is_elf) facts.needs = needs_of_elf(entry.path);
  return facts;
}

// Every path here is one without links on the way, so that it means the same below a root.
class EnvironmentLister {
 public:
  EnvironmentLister(const PythonEnvironment& python, FileIndex earlier)
      : python_(python), earlier_(std::move(earlier)) {
    for (const auto* folders : {&python.prefixes, &python.sources})
      relocation_.prefixes.insert(relocation_.prefixes.end(), folders->begin(), folders->end());
    relocation_.project = python.project;
    index_.folders = relocation_.prefixes;
    if (!python.project.empty()) index_.folders.push_back(python.project);
    if (earlier_.folders != index_.folders) earlier_ = {};
    for (const std::string& folder : python.unused)
      unused_.insert(std::filesystem::weakly_canonical(folder));
  }

  EnvironmentListing list() {
    for (const auto* paths : {&python_.prefixes, &python_.trees}) {
      for (const std::string& path : *paths) add_tree(add_way_to(path));
    }
    for (const std::string& folder : python_.sources) add_way_to(folder);
    const std::string executable = add_way_to(python_.executable);
    follow_links();
    EnvironmentListing listing{{this_host_name() + ":" + python_.origin, relocation_}};
    listing.platform = find_platform(executable);
    link::ContentHash hash;
    hash.add(wire::encode(relocation_));
    for (auto& [path, file] : files_) {
      const std::uint32_t mode = file.entry.mode;
      if (!link::is_python_cache(path))
        hash.add(join({path, std::to_string(mode), file.hash, file.entry.target, ""}, "\n"));
      listing.manifest.files.push_back(std::move(file));
    }
    listing.hash = hash.hex();
    return listing;
  }

  const FileIndex& index() const { return index_; }
  bool has_read_files() const { return has_read_files_; }

 private:
  using Kind = link::FileEntry::Kind;

  void add(link::FileEntry entry) {
    const auto [place, is_new] = files_.try_emplace(entry.path);
    if (!is_new) return;
    link::ShippedFile& file = place->second;
    if (entry.kind == Kind::symlink) links_.push_back(entry.path);
    if (entry.kind == Kind::regular) {
      FileFacts& facts = index_.files[entry.path] = std::move(earlier_.files[entry.path]);
      if (facts.modified_ns != entry.modified_ns || facts.changed_ns != entry.changed_ns) {
        facts = read_facts(entry, index_.folders);
        has_read_files_ = true;
      }
      file.hash = facts.hash;
      file.names_prefix = facts.names_prefix;
      if (facts.needs.machine != 0) binaries_.push_back(entry.path);
    } else {
      entry.size = 0;
    }
    file.entry = std::move(entry);
  }

  // Adds each folder and link on the way, and the end. Returns where that is; empty if nowhere.
  std::string add_way_to(const std::string& path) {
    std::error_code broken;
    if (!std::filesystem::exists(path, broken)) return "";
    std::string at;
    for (const std::string& part : split(path, '/')) {
      if (part == "..") at = link::parent_path(at);
      if (part.empty() || part == "." || part == "..") continue;
      const link::FileEntry entry = link::entry_at(join({at, part}, "/"));
      if (entry.kind == Kind::other || entry.kind == Kind::none) return "";
      add(entry);
      at = entry.kind == Kind::symlink ? add_way_to(target_of(entry)) : entry.path;
    }
    return at;
  }

  static std::string target_of(const link::FileEntry& entry) {
    return std::filesystem::path(entry.path).parent_path() / entry.target;
  }

  void add_tree(const std::string& top) {
    if (top.empty() || walked_.contains(top)) return;
    link::walk_tree(link::entry_at(top), [this](const link::FileEntry& entry) {
      if (unused_.contains(entry.path)) return false;
      add(entry);
      return entry.kind == Kind::folder && walked_.insert(entry.path).second;
    });
  }

  // A file that a link leads to goes along, as do those of uv's cache. A folder outside the
  // environment may be a data set, and is left to the host.
  void follow_links() {
    for (; !links_.empty(); links_.pop_front()) {
      link::FileEntry& entry = files_.at(links_.front()).entry;
      std::error_code broken;
      const std::filesystem::path end = std::filesystem::canonical(entry.path, broken);
      if (broken) continue;
      if (std::filesystem::is_regular_file(end) || files_.contains(end)) {
        add_way_to(target_of(entry));
        if (entry.target.starts_with('/'))
          entry.target = end.lexically_relative(std::filesystem::path(entry.path).parent_path());
      } else {
        entry.target = end;
      }
    }
  }

  link::Platform find_platform(const std::string& executable) {
    utsname names{};
    ::uname(&names);
    const ElfNeeds interpreter = index_.files[executable].needs;
    link::Platform platform{names.machine, interpreter.machine, interpreter.loader};
    std::set<std::string> known;
    for (const auto& [path, file] : files_) {
      if (path.find(".so") != std::string::npos) known.insert(base_name(path));
    }
    const SystemLibraries system;
    std::set<std::string> listed;
    // A library of the system's is used only on a host that lacks it, so its needs bar no host.
    const std::size_t own = binaries_.size();
    for (std::size_t at = 0; at < binaries_.size(); ++at) {
      const ElfNeeds needs = index_.files[binaries_[at]].needs;
      if (needs.machine != platform.machine) continue;
      if (at < own && needs.glibc_minor > platform.glibc_minor)
        std::tie(platform.glibc_minor, platform.glibc_user) =
            std::tie(needs.glibc_minor, binaries_[at]);
      for (const std::string& name : needs.libraries) {
        const auto is_kind = [&](std::string_view start) { return name.starts_with(start); };
        if (listed.contains(name) || name.find('/') != std::string::npos ||
            std::ranges::any_of(kHostsOwnLibraries, is_kind)) {
          continue;
        }
        std::string path = find_by_fixed_path(name, needs);
        const bool is_of_system = path.empty() || !link::is_within_any(relocation_.prefixes, path);
        if (path.empty() && !known.contains(name)) path = system.find(name, platform.machine);
        if (path.empty()) continue;
        listed.insert(name);
        platform.libraries.push_back({name, add_way_to(path), is_of_system});
      }
    }
    follow_links();
    return platform;
  }

  // A Python that pyenv has built finds its libpython in this way, which a copy cannot.
  static std::string find_by_fixed_path(const std::string& name, const ElfNeeds& needs) {
    for (const std::string& folder : needs.search_folders) {
      const std::string path = link::child_path(folder, name);
      if (folder.starts_with('/') && needs_of_elf(path).machine == needs.machine) return path;
    }
    return "";
  }

  const PythonEnvironment& python_;
  FileIndex earlier_;
  FileIndex index_;
  bool has_read_files_ = false;
  link::Relocation relocation_;
  std::set<std::string> unused_;
  std::set<std::string> walked_;
  std::map<std::string, link::ShippedFile> files_;
  std::deque<std::string> links_;  // that have yet to be followed
  std::deque<std::string> binaries_;
};

}  // namespace

EnvironmentListing list_environment(const PythonEnvironment& python, const std::string& index) {
  EnvironmentLister lister(python, read_index(index));
  EnvironmentListing listing = lister.list();
  if (lister.has_read_files())
    save_cache_file(index, std::string(kIndexTag) + wire::encode(lister.index()));
  return listing;
}

}  // namespace platoon::launcher
