#pragma once

// One of a job's log files. It stays at its name: if the file is rotated, replaced or removed,
// later bytes go to the file that has the name then. Bytes that a full disk rejects are counted,
// and the gap is marked in the file once there is room again.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "launcher/job/logs/log_folder.hpp"

namespace platoon::launcher {

class OutputLog {
 public:
  // How a gap is marked. Only a line break is safe in a file that programs parse.
  enum class GapMark : std::uint8_t { message, line_break };
  // `was_changed`: the file has shrunk since the last write, or has been replaced by a shorter one.
  using BeforeWrite =
      std::function<void(std::int64_t offset, std::string_view bytes, bool was_changed)>;

  // Makes the file if it can. `name` is within `folder`, which must outlive this.
  OutputLog(LogFolder& folder, std::string name, GapMark gap_mark = GapMark::message);

  // Has `listener` told where in the file each write will go, unless that is no regular file.
  void call_before_writes(BeforeWrite listener) { before_write_ = std::move(listener); }
  // Holds no descriptor from now on, and opens the file for each write.
  void close_between_writes();
  // If the file has lost its name, a few bytes are held until `flush`. Making it again at once
  // would get in the way of the `rm -r`, logrotate or editor that is still at work.
  void write(std::string_view bytes);
  // Counts `bytes` as lost after those so far, and marks the gap.
  void skip(std::uint64_t bytes);
  bool holds_bytes() const { return !held_.empty(); }
  void flush();

  const std::string& path() const { return path_; }
  // What first went wrong; empty if nothing has.
  const std::string& problem() const { return problem_; }
  std::uint64_t lost_bytes() const { return lost_bytes_; }

 private:
  void open();
  void write_or_count(std::string_view bytes);
  // Returns how much it could write.
  std::size_t append(std::string_view bytes);

  LogFolder* folder_;
  std::string name_;
  GapMark gap_mark_;
  std::string path_;
  Fd file_;
  bool is_reopened_ = false;
  BeforeWrite before_write_;
  std::int64_t written_to_ = 0;
  std::string held_;
  std::string problem_;
  std::uint64_t lost_bytes_ = 0;
  std::uint64_t unmarked_gap_ = 0;
};

}  // namespace platoon::launcher
