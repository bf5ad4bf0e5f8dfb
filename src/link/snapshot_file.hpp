#pragma once

// How a snapshot is stored: as one file, which is named by its digest and never changes. It has a
// line with its version, the contents of the project's files, the list of entries in the encoding
// of base/wire.hpp, and that list's offset. Users keep these across upgrades, so a change raises
// the version.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "link/file_state.hpp"

namespace platoon::link {

struct SnapshotEntry {
  std::string path;
  FileState::Kind kind = FileState::Kind::none;
  std::uint32_t mode = 0;  // of a regular file, as are the next two
  std::int64_t size = 0;
  std::int64_t offset = 0;
  std::string target;  // of a symbolic link
  static auto fields(auto& self) {
    return std::tie(self.path, self.kind, self.mode, self.size, self.offset, self.target);
  }
};

// The user's folders for snapshots on one host, which only that user can enter.
class SnapshotStore {
 public:
  // Makes the folders. Throws std::system_error.
  explicit SnapshotStore(const Environment& environment);

  std::filesystem::path taken() const { return top_ / "taken"; }
  // From other hosts, which can send them again.
  std::filesystem::path received() const { return top_ / "received"; }
  // Copies that are being made or removed, or that wait for another job with their snapshot.
  std::filesystem::path unused() const { return top_ / "unused"; }
  const std::filesystem::path& copies() const { return copies_; }

  // The snapshot's file, which now counts as just used; empty if it is not here.
  std::string find(const std::string& digest) const;
  // Moves a folder out of the way in one step, and then removes it.
  void discard(const std::filesystem::path& folder) const;
  // Removes the snapshots and unused copies that no job has needed for long. It does nothing, and
  // returns false, if that was done a few minutes ago.
  bool remove_old() const;

 private:
  std::filesystem::path top_;
  std::filesystem::path copies_;
};

// Whether `path` exists, and was last modified more than `age` ago.
bool is_older_than(const std::filesystem::path& path, std::chrono::seconds age);

// A snapshot's file while it is written. The methods throw std::system_error.
class SnapshotDraft {
 public:
  explicit SnapshotDraft(const std::filesystem::path& folder);
  SnapshotDraft(const SnapshotDraft&) = delete;
  ~SnapshotDraft();

  void append(std::string_view bytes);
  // Appends all of a new snapshot, with the files as they are in `project`.
  void append_project(const std::string& project, std::vector<SnapshotEntry> entries);
  std::string digest() const;
  // Gives it its name, unless an equal snapshot has that. It returns when the file is on the disk.
  void commit();

 private:
  void flush();

  std::filesystem::path path_;
  Fd file_;
  std::string unwritten_;
  std::int64_t size_ = 0;
  std::uint64_t hash_ = fnv_hash("");
};

// The methods throw std::runtime_error.
class SnapshotFile {
 public:
  explicit SnapshotFile(const std::string& path);

  // Each folder comes before its content.
  const std::vector<SnapshotEntry>& entries() const { return entries_; }
  // Gives a file's content piece by piece.
  void read(const SnapshotEntry& entry, const std::function<void(std::string_view)>& take) const;

 private:
  std::string read_at(std::int64_t offset, std::int64_t size) const;

  std::string path_;
  Fd file_;
  std::vector<SnapshotEntry> entries_;
};

}  // namespace platoon::link
