#pragma once

// Writes an attempt's times.txt, which watch/line_times.hpp explains: at most one mark a second for
// each stream, and one more whenever its log has been cut. All streams share one descriptor.

#include <ctime>
#include <optional>
#include <string>

#include "launcher/job/logs/output_log.hpp"

namespace platoon::launcher {

class TimeLog {
 public:
  // The file is made at the first output. `folder` must outlive this.
  TimeLog(LogFolder& folder, int attempt);

  // What the log of a stream calls before each write. This must outlive that log.
  OutputLog::BeforeWrite marker_for(std::string stream);

  // Later writes are of output that came at `time`, and not just now.
  void set_time(std::time_t time) { time_ = time; }

  // As those of OutputLog.
  bool holds_bytes() const { return file_ && file_->holds_bytes(); }
  void flush();

 private:
  LogFolder& folder_;
  std::string name_;
  std::optional<OutputLog> file_;
  std::optional<std::time_t> time_;
};

}  // namespace platoon::launcher
