#pragma once

// Tells when a sweep is failing for one reason, such as a typo, so that the rest need not run.
//
// It takes every run of the first wave, which are those that started before any ended. Some of a
// sweep's values may fail at once while the others train for hours.

#include <optional>
#include <set>
#include <string>

#include "launcher/watch/job_status.hpp"

namespace platoon::launcher {

class EarlyStop {
 public:
  static constexpr int kLeastFailures = 5;

  void note_start(int number);
  // For a run that went back to the queue, or that the user stopped.
  void forget(int number) { first_wave_.erase(number); }
  void note_end(const RunStatus& run);

  // Whether enough runs have ended, and all by failing in the same way.
  bool is_suspect() const { return !has_variety_ && failures_ >= kLeastFailures; }
  bool is_due() const { return is_suspect() && first_wave_.empty(); }
  int failures() const { return failures_; }

 private:
  std::set<int> first_wave_;  // those of it that still run
  std::optional<std::string> way_;
  int failures_ = 0;
  bool has_variety_ = false;
};

}  // namespace platoon::launcher
