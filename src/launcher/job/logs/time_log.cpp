#include "launcher/job/logs/time_log.hpp"

#include <chrono>

#include "launcher/watch/job_status.hpp"
#include "launcher/watch/line_times.hpp"

namespace platoon::launcher {

TimeLog::TimeLog(LogFolder& folder, int attempt)
    : folder_(folder), name_(attempt_folder(attempt) + kTimesFile) {}

OutputLog::BeforeWrite TimeLog::marker_for(std::string stream) {
  return [this, stream = std::move(stream), count = std::int64_t{0}, marked_at = std::time_t{0}](
             std::int64_t offset, std::string_view bytes, bool was_changed) mutable {
    const std::time_t now =
        time_.value_or(std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()));
    if (now == marked_at && !was_changed) return;
    marked_at = now;
    if (was_changed) ++count;
    if (!file_) file_.emplace(folder_, name_, OutputLog::GapMark::line_break);
    file_->write(to_line(stream, mark_of(count++, now, offset, bytes)));
  };
}

void TimeLog::flush() {
  if (file_) file_->flush();
}

}  // namespace platoon::launcher
