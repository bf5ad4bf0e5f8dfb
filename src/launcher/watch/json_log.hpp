#pragma once

// Turns one log's bytes, cut anywhere, into the lines of `platoon logs --json`.

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/terminal/line_splitter.hpp"
#include "launcher/watch/job_view.hpp"

namespace platoon::launcher::watch {

class JsonLog {
 public:
  // `fd` tells which of the two logs of the process in `start` this is.
  JsonLog(const JobStatus& job, const StartEvent& start, int fd);

  // Returns the lines that `bytes` complete, which were printed at `time`.
  std::string feed(std::string_view bytes, std::optional<std::time_t> time);
  // Returns a last line that lacks its newline.
  std::string finish() { return encode(lines_.finish()); }

 private:
  std::string encode(std::string_view lines);

  std::optional<int> run_;
  StartEvent start_;
  int fd_;
  LineSplitter lines_{""};
  std::optional<std::time_t> time_;
  // What the present line shows. A progress bar replaces it many times before the newline.
  std::string text_;
};

}  // namespace platoon::launcher::watch
