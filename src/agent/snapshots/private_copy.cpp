#include "agent/snapshots/private_copy.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/snapshots/python_hook.hpp"
#include "base/wire.hpp"
#include "link/project_paths.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;

// A copy's record has this line, and then its origin in the encoding of base/wire.hpp. The file's
// own times are the UnpackTimes, so it is never written again.
constexpr std::string_view kCopyHeader = "platoon copy 1\n";

struct CopyOrigin {
  std::string digest;
  std::string project;
  std::string real;
  static auto fields(auto& self) { return std::tie(self.digest, self.project, self.real); }
};

constexpr std::chrono::days kAbandonedAfter{7};
// A queue starts the next job of a snapshot within a moment, if it has one.
constexpr std::chrono::seconds kUnwantedAfter{3};
constexpr const char* kDraftPrefix = "draft-";
constexpr std::size_t kWrittenFilesNamed = 5;

fs::path record_of(const fs::path& outer) { return outer / kOwnFolder / "record"; }
// It exists from a copy's opening until it has been examined.
fs::path open_mark_of(const fs::path& outer) { return outer / kOwnFolder / "open"; }

Fd write_own_file(const fs::path& path, std::string_view bytes) {
  Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), bytes)) throw_errno("cannot write " + path.string());
  return file;
}

bool is_still_at(const Fd& file, const fs::path& path, struct stat& info) {
  struct stat there {};
  return ::fstat(file.get(), &info) == 0 && ::stat(path.c_str(), &there) == 0 &&
         info.st_dev == there.st_dev && info.st_ino == there.st_ino;
}

}  // namespace

PrivateCopy::PrivateCopy(link::SnapshotStore store, const std::string& snapshot_file,
                         link::ProjectSnapshot snapshot, const std::string& name, std::string real)
    : store_(std::move(store)),
      is_received_(fs::path(snapshot_file).parent_path() == store_.received()),
      file_(snapshot_file),
      snapshot_(std::move(snapshot)),
      real_(std::move(real)),
      outer_(store_.copies() / name) {
  entries_.reserve(file_.entries().size());
  for (const link::SnapshotEntry& entry : file_.entries()) entries_[entry.path] = &entry;
}

// Code may find itself by its folder's name, so that stays.
std::string PrivateCopy::folder_in(const fs::path& outer) const {
  const fs::path name = fs::path(snapshot_.project).filename();
  return outer / (name.empty() || name == kOwnFolder ? "project" : name);
}

std::string PrivateCopy::unused_prefix() const {
  return snapshot_.digest + "-" + std::to_string(fnv_hash(snapshot_.project + '\0' + real_)) + "-";
}

void PrivateCopy::open() {
  // Another agent may make the copy, or remove it, between any two of these steps.
  for (int tries = 0;; ++tries) {
    record_ = Fd(::open(record_of(outer_).c_str(), O_RDWR | O_CLOEXEC));
    struct stat info {};
    if (record_ && lock_file(record_, LOCK_SH) && is_still_at(record_, record_of(outer_), info)) {
      break;
    }
    if (tries == 3) throw std::runtime_error(record_of(outer_).string() + " cannot be opened");
    if (!record_ && !take_unused()) make();
  }
  write_own_file(open_mark_of(outer_), "");
  ProjectLinks{snapshot_, entries_, real_, folder()}.make();
}

bool PrivateCopy::take_unused() {
  const std::string prefix = unused_prefix();
  for (const std::string& name : link::names_in(store_.unused())) {
    if (!name.starts_with(prefix)) continue;
    if (::rename((store_.unused() / name).c_str(), outer_.c_str()) == 0) return true;
    if (errno == ENOTEMPTY || errno == EEXIST) return true;
  }
  return false;
}

void PrivateCopy::make() {
  const fs::path draft = store_.unused() / (kDraftPrefix + random_id(12));
  // In the past, so that any write changes it, on a file system with a coarse clock too.
  const std::time_t modified = std::time(nullptr) / 2 * 2 - 2;
  try {
    fs::create_directories(draft / kOwnFolder);
    unpack({file_, entries_, real_, folder_in(draft)}, modified);
    write_own_file(draft / kOwnFolder / "sitecustomize.py", kPythonHook);
    const Fd record = write_own_file(
        record_of(draft), std::string(kCopyHeader) +
                              wire::encode(CopyOrigin{snapshot_.digest, snapshot_.project, real_}));
    const timespec times[] = {{modified, 0}, {modified, 0}};
    ::futimens(record.get(), times);
  } catch (const std::runtime_error&) {
    store_.discard(draft);
    throw;
  }
  if (::rename(draft.c_str(), outer_.c_str()) != 0) store_.discard(draft);
}

// A single file is one that all jobs of the project overwrite. A folder is the usual place for
// results, unless it is on a file system that the user is not looking at.
std::vector<std::string> PrivateCopy::changed_through(const std::vector<std::string>& links) const {
  std::error_code unknown;
  const fs::file_time_type opened = fs::last_write_time(open_mark_of(outer_), unknown);
  std::vector<std::string> paths;
  for (const std::string& link : links) {
    const fs::path path = fs::path(link).lexically_normal().lexically_relative(folder());
    if (unknown || *path.begin() == ".." || paths.size() == kWrittenFilesNamed) continue;
    std::error_code gone;
    const bool matters =
        fs::is_regular_file(link, gone) || (is_received_ && !fs::is_empty(link, gone));
    if (matters && fs::last_write_time(link, gone) >= opened && !gone) paths.push_back(path);
  }
  return paths;
}

link::CopyClosed PrivateCopy::close(bool may_be_shared) {
  record_.close();
  const Fd record(::open(record_of(outer_).c_str(), O_RDWR | O_CLOEXEC));
  struct stat info {};
  if (record && !lock_file(record, LOCK_EX | LOCK_NB)) return {.is_in_use = true};
  if (!is_still_at(record, record_of(outer_), info)) return {};

  link::CopyClosed closed;
  const auto search = [&] {
    return find_changes({file_, entries_, real_, folder()}, {info.st_mtim.tv_sec, info.st_ctim},
                        may_be_shared);
  };
  CopyChanges changes = search();
  if (!changes.written.empty()) {
    closed.moved = ProjectLinks{snapshot_, entries_, real_, folder()}.move_ignored_folders();
    if (!closed.moved.empty()) changes = search();
  }
  closed.changed = changed_through(changes.links);
  closed.written = changes.written.size();
  if (closed.written > 0) {
    changes.written.resize(std::min(changes.written.size(), kWrittenFilesNamed));
    closed.first_written = std::move(changes.written);
    ::unlink(open_mark_of(outer_).c_str());
  } else if (changes.is_altered) {
    store_.discard(outer_);
  } else {
    // The next job makes its own, for the project as it is then.
    for (const std::string& path : changes.links) ::unlink(path.c_str());
    ::utimensat(AT_FDCWD, outer_.c_str(), nullptr, 0);
    fs::rename(outer_, store_.unused() / (unused_prefix() + random_id(8)));
  }
  return closed;
}

void remove_unwanted_copies(const link::SnapshotStore& store, const std::string& digest) {
  for (const std::string& name : link::names_in_or_none(store.unused())) {
    const fs::path copy = store.unused() / name;
    if (name.starts_with(kDraftPrefix) || name.starts_with(digest)) continue;
    if (link::is_older_than(copy, kUnwantedAfter)) store.discard(copy);
  }
}

void close_abandoned_copies(const link::SnapshotStore& store) {
  for (const std::string& name : link::names_in_or_none(store.copies())) {
    const fs::path outer = store.copies() / name;
    if (!link::is_older_than(open_mark_of(outer), kAbandonedAfter)) continue;
    const std::string record = read_file_or_empty(record_of(outer), 1 << 16);
    if (!record.starts_with(kCopyHeader)) continue;
    try {
      const auto [digest, project, real] =
          wire::decode<CopyOrigin>(record.substr(kCopyHeader.size()));
      PrivateCopy(store, store.find(digest), {digest, project}, name, real).close(true);
    } catch (const std::runtime_error&) {
      // A copy that cannot be examined may hold results, and stays.
      continue;
    }
  }
}

}  // namespace platoon::agent
