#pragma once

#include <ctime>
#include <optional>
#include <utility>

#include "base/event_loop.hpp"

namespace platoon::launcher {

// Notices that this process has not run: it was stopped or starved, or its machine slept.
class PauseWatch {
 public:
  // `check` is called more often than that, unless there is a pause.
  explicit PauseWatch(Clock::duration longest_gap) : longest_gap_(longest_gap) {}

  std::optional<Clock::duration> check() {
    const Clock::duration now = uptime();
    const Clock::duration gap = now - std::exchange(last_check_, now);
    return gap > longest_gap_ ? std::optional(gap) : std::nullopt;
  }

 private:
  // Unlike Clock, this counts the time that the machine was suspended.
  static Clock::duration uptime() {
    timespec time{};
    ::clock_gettime(CLOCK_BOOTTIME, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  Clock::duration longest_gap_;
  Clock::duration last_check_ = uptime();
};

}  // namespace platoon::launcher
