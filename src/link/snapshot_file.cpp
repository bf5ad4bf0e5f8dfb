#include "link/snapshot_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "base/wire.hpp"
#include "link/project_paths.hpp"
#include "link/state_folder.hpp"

namespace platoon::link {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSnapshotHeader = "platoon snapshot 1\n";
constexpr std::int64_t kSnapshotBufferBytes = 1 << 20;

// As long as a submission, whose rerun needs it.
constexpr std::chrono::days kTakenLife{90};
constexpr std::chrono::days kReceivedLife{7};
constexpr std::chrono::minutes kUnusedLife{10};

void make_private_folder(const fs::path& folder) {
  if (::mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST) return;
  std::error_code reported_below;
  fs::create_directories(folder.parent_path(), reported_below);
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    throw_errno("cannot make " + folder.string());
  }
}

bool touch(const fs::path& path) { return ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0; }

[[noreturn]] void report_damage(const std::string& path) {
  throw std::runtime_error(path + " is damaged, or from a later release");
}

}  // namespace

bool is_older_than(const fs::path& path, std::chrono::seconds age) {
  std::error_code gone;
  return fs::last_write_time(path, gone) < fs::file_time_type::clock::now() - age && !gone;
}

SnapshotStore::SnapshotStore(const Environment& environment)
    : top_(state_folder(environment, "snapshots")), copies_(state_folder(environment, "copies")) {
  if (top_.empty()) {
    throw std::system_error(ENOENT, std::generic_category(),
                            "neither HOME nor XDG_STATE_HOME is set");
  }
  for (const fs::path& folder : {top_, copies_, taken(), received(), unused()}) {
    make_private_folder(folder);
  }
}

std::string SnapshotStore::find(const std::string& digest) const {
  for (const fs::path& path : {taken() / digest, received() / digest}) {
    if (touch(path)) return path;
  }
  return "";
}

void SnapshotStore::discard(const fs::path& folder) const {
  const fs::path aside = unused() / ("removed-" + random_id(12));
  std::error_code error;
  fs::rename(folder, aside, error);
  if (!error) fs::remove_all(aside, error);
}

bool SnapshotStore::remove_old() const {
  const fs::path stamp = top_ / "cleaned";
  std::error_code ignored;
  if (fs::exists(stamp, ignored) && !is_older_than(stamp, kUnusedLife)) return false;
  const Fd made(::open(stamp.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  touch(stamp);
  const auto remove_from = [this](const fs::path& folder, std::chrono::seconds life) {
    for (const std::string& name : names_in_or_none(folder)) {
      if (is_older_than(folder / name, life)) discard(folder / name);
    }
  };
  remove_from(taken(), kTakenLife);
  remove_from(received(), kReceivedLife);
  remove_from(unused(), kUnusedLife);
  return true;
}

SnapshotDraft::SnapshotDraft(const fs::path& folder)
    : path_(folder / ("draft-" + random_id(12))),
      file_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) {
  if (!file_) throw_errno("cannot write to " + folder.string());
}

SnapshotDraft::~SnapshotDraft() { ::unlink(path_.c_str()); }

void SnapshotDraft::append(std::string_view bytes) {
  hash_ = fnv_hash(bytes, hash_);
  size_ += std::ssize(bytes);
  unwritten_ += bytes;
  if (std::ssize(unwritten_) >= kSnapshotBufferBytes) flush();
}

void SnapshotDraft::flush() {
  if (!write_all(file_.get(), unwritten_)) {
    throw_errno("cannot write to " + path_.parent_path().string());
  }
  unwritten_.clear();
}

void SnapshotDraft::append_project(const std::string& project, std::vector<SnapshotEntry> entries) {
  append(kSnapshotHeader);
  std::string buffer(kSnapshotBufferBytes, '\0');
  for (SnapshotEntry& entry : entries) {
    if (entry.kind != FileState::Kind::regular) continue;
    const std::string path = child_path(project, entry.path);
    const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    // An editor's or a running job's file may have gone since it was listed.
    if (!file && errno == ENOENT) {
      entry.kind = FileState::Kind::none;
      continue;
    }
    entry.offset = size_;
    for (ssize_t count = 1; count > 0 && size_ - entry.offset <= entry.size;) {
      count = file ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
      if (count < 0) throw_errno("cannot read " + path);
      append({buffer.data(), static_cast<std::size_t>(count)});
    }
    entry.size = size_ - entry.offset;
  }
  std::erase_if(entries, [](const auto& entry) { return entry.kind == FileState::Kind::none; });
  const std::int64_t list_offset = size_;
  append(wire::encode(entries));
  append(wire::encode(list_offset));
}

std::string SnapshotDraft::digest() const {
  char text[17];
  std::snprintf(text, sizeof text, "%016" PRIx64, hash_);
  return text;
}

void SnapshotDraft::commit() {
  const fs::path name = path_.parent_path() / digest();
  if (touch(name) && state_of_file(name).size == size_) return;
  flush();
  if (::fsync(file_.get()) != 0 || ::rename(path_.c_str(), name.c_str()) != 0) {
    throw_errno("cannot write " + name.string());
  }
  flush_to_disk(path_.parent_path());
}

SnapshotFile::SnapshotFile(const std::string& path)
    : path_(path), file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_) throw_errno("cannot read " + path);
  constexpr std::int64_t kOffsetBytes = sizeof(std::int64_t);
  const std::int64_t list_end = ::lseek(file_.get(), 0, SEEK_END) - kOffsetBytes;
  if (read_at(0, kSnapshotHeader.size()) != kSnapshotHeader) report_damage(path);
  const auto list_offset = wire::decode<std::int64_t>(read_at(list_end, kOffsetBytes));
  if (list_offset < 0 || list_offset > list_end) report_damage(path);
  try {
    entries_ =
        wire::decode<std::vector<SnapshotEntry>>(read_at(list_offset, list_end - list_offset));
  } catch (const wire::Malformed&) {
    report_damage(path);
  }
}

void SnapshotFile::read(const SnapshotEntry& entry,
                        const std::function<void(std::string_view)>& take) const {
  for (std::int64_t done = 0; done < entry.size; done += kSnapshotBufferBytes) {
    take(read_at(entry.offset + done, std::min(entry.size - done, kSnapshotBufferBytes)));
  }
}

std::string SnapshotFile::read_at(std::int64_t offset, std::int64_t size) const {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file_.get(), bytes.data(), bytes.size(), offset);
  if (count < 0) throw_errno("cannot read " + path_);
  if (count != size) report_damage(path_);
  return bytes;
}

}  // namespace platoon::link
