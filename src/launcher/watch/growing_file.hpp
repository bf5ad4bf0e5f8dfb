#pragma once

// Reads a log file as it grows. The file is reopened for each read: that makes NFS check for new
// data, and a job can have more logs than a process has descriptors. A missing file counts as
// empty. One that no longer has the bytes last read, because it was truncated, rotated or replaced,
// is read from its start.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace platoon::launcher::watch {

class GrowingFile {
 public:
  explicit GrowingFile(std::string path) : path_(std::move(path)) {}

  // For a file that has been moved with its folder.
  void move_to(std::string path) { path_ = std::move(path); }
  const std::string& path() const { return path_; }

  // Skips all but the last `lines`. A progress bar counts as one line however often it was redrawn,
  // but the search for its start gives up after a few megabytes.
  void keep_last(int lines);
  // Passes on, in pieces, what the file holds now and has not been read. Returns whether there was
  // any. Throws std::system_error.
  bool read(const std::function<void(std::string_view)>& take);
  std::string read();
  // Where the bytes that were last passed on end. Nothing while they come from a rotated file.
  std::optional<std::int64_t> offset() const {
    return reads_rotated_ ? std::nullopt : std::optional(offset_);
  }

 private:
  void skip_to_last(int lines);

  std::string path_;
  std::int64_t offset_ = 0;
  bool reads_rotated_ = false;
  std::string last_bytes_;  // those before `offset_`
};

}  // namespace platoon::launcher::watch
