#pragma once

// Tells a host that keeps being the first to fail from a program that fails wherever it runs. A
// bug can show first on the same host each time, so leaving a host out is a trial: if the job fails
// as soon without it, the host is cleared, and no other is suspected until an attempt lasts.

#include <map>
#include <optional>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/ids.hpp"

namespace platoon::launcher {

// How long a host stays suspect for what no check can see end.
inline constexpr std::chrono::hours kSuspicionTime{1};

class FailureStreaks {
 public:
  static constexpr int kSuspectStreak = 3;

  struct FailedAttempt {
    std::vector<HostId> members;
    Clock::duration length{};
    std::optional<HostId> only_host;  // the root cause's, if no other host has failed by itself
    bool lost_host = false;           // the root cause was no process's failure, nor a hang
  };

  void note(const FailedAttempt& attempt, Clock::time_point now);
  bool suspects(HostId host) const { return suspects_.contains(host); }

 private:
  struct Streak {
    HostId host{};
    int attempts = 0;
    Clock::duration longest{};

    // An attempt that outlasts this has got past whatever ended those of the streak.
    Clock::duration reach() const { return 2 * longest + std::chrono::seconds(10); }
  };

  Streak streak_;
  std::optional<Streak> on_trial_;
  std::optional<Clock::duration> bug_reach_;      // while attempts are known to fail on any host
  std::map<HostId, Clock::time_point> suspects_;  // until when
};

}  // namespace platoon::launcher
