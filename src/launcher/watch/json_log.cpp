#include "launcher/watch/json_log.hpp"

#include <unistd.h>

#include <utility>

#include "config/json.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher::watch {

JsonLog::JsonLog(const JobStatus& job, const StartEvent& start, int fd) : start_(start), fd_(fd) {
  if (job.run) run_ = job.run->number;
}

std::string JsonLog::feed(std::string_view bytes, std::optional<std::time_t> time) {
  time_ = time;
  return encode(lines_.feed(bytes));
}

std::string JsonLog::encode(std::string_view lines) {
  using config::Json;
  std::string encoded;
  while (!lines.empty()) {
    const std::size_t end = lines.find_first_of("\r\n");
    if (end > 0) text_ = lines.substr(0, end);
    if (lines[end] == '\n') {
      encoded +=
          config::to_text({{"format_version", 1},
                           {"time", time_ ? Json(utc_text(std::chrono::seconds(*time_))) : Json()},
                           {"run", config::or_null(run_)},
                           {"attempt", start_.attempt},
                           {"rank", config::or_null(start_.rank)},
                           {"host", config::text_or_null(start_.host)},
                           {"stream", fd_ == STDOUT_FILENO ? "stdout" : "stderr"},
                           {"text", std::exchange(text_, "")}},
                          /*indent=*/-1);
    }
    lines.remove_prefix(end + 1);
  }
  return encoded;
}

}  // namespace platoon::launcher::watch
