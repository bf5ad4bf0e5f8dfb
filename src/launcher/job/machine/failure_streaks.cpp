#include "launcher/job/machine/failure_streaks.hpp"

#include <algorithm>

namespace platoon::launcher {

void FailureStreaks::note(const FailedAttempt& attempt, Clock::time_point now) {
  const auto took_part = [&](HostId host) { return std::ranges::count(attempt.members, host) > 0; };
  std::erase_if(suspects_, [&](const auto& suspect) {
    return now >= suspect.second ||
           (took_part(suspect.first) && attempt.only_host != suspect.first);
  });
  if (bug_reach_ && attempt.length > *bug_reach_) bug_reach_.reset();
  const std::optional<Streak> tried = std::exchange(on_trial_, std::nullopt);
  if (tried && !took_part(tried->host) && attempt.length <= tried->reach()) {
    if (attempt.lost_host) {
      on_trial_ = tried;
    } else {
      suspects_.erase(tried->host);
      bug_reach_ = tried->reach();
    }
  }
  if (attempt.only_host != streak_.host || bug_reach_) streak_ = {};
  if (!attempt.only_host || bug_reach_) return;
  streak_ = {*attempt.only_host, streak_.attempts + 1, std::max(streak_.longest, attempt.length)};
  if (streak_.attempts < kSuspectStreak) return;
  suspects_[streak_.host] = now + kSuspicionTime;
  on_trial_ = streak_;
}

}  // namespace platoon::launcher
