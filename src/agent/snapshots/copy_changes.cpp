#include "agent/snapshots/copy_changes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "link/project_paths.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;
using link::child_path;
using link::SnapshotEntry;
using EntryKind = link::FileState::Kind;

// A relative link that leaves the project must lead to where it did.
std::string target_in_copy(const SnapshotEntry& entry, const std::string& real) {
  const fs::path target = fs::path(link::parent_path(entry.path)) / entry.target;
  const fs::path normal = target.lexically_normal();
  return !normal.empty() && *normal.begin() == ".." ? (real / target).native() : entry.target;
}

void unpack_file(const link::SnapshotFile& snapshot, const SnapshotEntry& entry,
                 const std::string& path, std::time_t modified) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) throw_errno("cannot write " + path);
  snapshot.read(entry, [&](std::string_view bytes) {
    if (!write_all(file.get(), bytes)) throw_errno("cannot write " + path);
  });
  const timespec times[] = {{modified, 0}, {modified, 0}};
  ::fchmod(file.get(), entry.mode);
  ::futimens(file.get(), times);
}

class ChangeSearch {
 public:
  ChangeSearch(const UnpackedSnapshot& snapshot, const UnpackTimes& times, bool may_be_shared)
      : snapshot_(snapshot), times_(times), may_be_shared_(may_be_shared) {}

  CopyChanges run() && {
    const fs::path copy = snapshot_.copy;
    for (const std::string& name : link::names_in(copy.parent_path())) {
      if (name == copy.filename()) {
        search("");
      } else if (name != kOwnFolder) {
        examine("../" + name);
      }
    }
    if (entries_found_ != snapshot_.entries.size()) changes_.is_altered = true;
    return std::move(changes_);
  }

 private:
  void search(const std::string& folder) {
    for (const std::string& name : link::names_in(child_path(snapshot_.copy, folder))) {
      const std::string path = child_path(folder, name);
      if (name != link::kPythonCache) examine(path);
    }
  }

  void examine(const std::string& path) {
    const std::string whole = child_path(snapshot_.copy, path);
    const int flags = AT_SYMLINK_NOFOLLOW | (may_be_shared_ ? AT_STATX_FORCE_SYNC : 0);
    struct statx info {};
    if (::statx(AT_FDCWD, whole.c_str(), flags, STATX_BASIC_STATS, &info) != 0) {
      throw_errno("cannot read " + whole);
    }
    const auto found = snapshot_.entries.find(path);
    const SnapshotEntry* entry = found == snapshot_.entries.end() ? nullptr : found->second;
    const EntryKind expected = entry == nullptr ? EntryKind::none : entry->kind;
    if (entry != nullptr) ++entries_found_;

    if (S_ISDIR(info.stx_mode)) {
      if (expected != EntryKind::folder || (info.stx_mode & S_IRWXU) != S_IRWXU) {
        changes_.is_altered = true;
      }
      search(path);
    } else if (S_ISLNK(info.stx_mode)) {
      const std::string target = fs::read_symlink(whole);
      if (expected == EntryKind::symlink && target == target_in_copy(*entry, snapshot_.real))
        return;
      const std::string linked = path.starts_with("../") ? path.substr(3) : path;
      entry == nullptr&& is_link_to_project(linked, target) ? changes_.links.push_back(whole)
                                                            : changes_.written.push_back(path);
    } else if (!S_ISREG(info.stx_mode)) {
      changes_.is_altered = true;
    } else if (expected != EntryKind::regular || std::cmp_not_equal(info.stx_size, entry->size)) {
      changes_.written.push_back(path);
    } else if (is_touched(info)) {
      changes_.is_altered = true;
      if (!has_content_of(*entry, whole)) changes_.written.push_back(path);
    }
  }

  bool is_touched(const struct statx& info) const {
    using Time = std::pair<std::int64_t, std::int64_t>;
    return Time(info.stx_mtime.tv_sec, info.stx_mtime.tv_nsec) != Time(times_.modified, 0) ||
           Time(info.stx_ctime.tv_sec, info.stx_ctime.tv_nsec) >
               Time(times_.finished.tv_sec, times_.finished.tv_nsec);
  }

  bool has_content_of(const SnapshotEntry& entry, const std::string& path) const {
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    bool is_equal = true;
    snapshot_.file.read(entry, [&](std::string_view stored) {
      std::string bytes(stored.size(), '\0');
      is_equal = is_equal && ::read(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes) &&
                 bytes == stored;
    });
    return is_equal;
  }

  const UnpackedSnapshot& snapshot_;
  const UnpackTimes& times_;
  bool may_be_shared_;
  std::size_t entries_found_ = 0;
  CopyChanges changes_;
};

}  // namespace

void unpack(const UnpackedSnapshot& snapshot, std::time_t modified) {
  fs::create_directory(snapshot.copy);
  for (const SnapshotEntry& entry : snapshot.file.entries()) {
    const std::string path = child_path(snapshot.copy, entry.path);
    if (entry.kind == EntryKind::folder) {
      fs::create_directory(path);
    } else if (entry.kind == EntryKind::symlink) {
      fs::create_symlink(target_in_copy(entry, snapshot.real), path);
    } else {
      unpack_file(snapshot.file, entry, path, modified);
    }
  }
}

CopyChanges find_changes(const UnpackedSnapshot& snapshot, const UnpackTimes& times,
                         bool may_be_shared) {
  return ChangeSearch(snapshot, times, may_be_shared).run();
}

}  // namespace platoon::agent
