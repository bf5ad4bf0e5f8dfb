#pragma once

// Decides from occasional readings of the stacks whether a job hangs. It does no I/O and
// reads no clock.

#include <deque>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/hangs/job_stacks.hpp"

namespace platoon::launcher {

class HangDetector {
 public:
  enum class Verdict : std::uint8_t {
    none,
    long_wait,  // ranks have waited all the time, for one whose stack or I/O moves
    hung,
  };

  // `patience` is how long ranks must have waited.
  explicit HangDetector(Clock::duration patience) : patience_(patience) {}

  void add(const JobStacks& job, Clock::time_point now);
  // Of the patience up to the latest reading. `is_silent` says that nothing was printed in that
  // time. Otherwise the evidence must be certain, since the output may be more than a monitor's.
  Verdict verdict(bool is_silent) const;
  // The same for readings in quick succession. A few readings a minute apart can each find a rank
  // in the same wait by chance, and these must agree with them.
  static Verdict verdict_on(const std::vector<JobStacks>& readings, Clock::duration length,
                            bool is_silent);

 private:
  struct Observation {
    Clock::time_point at;
    std::map<int, Position> positions;  // by rank, less their frames
    std::uint64_t collectives = 0;
  };
  using Observations = std::vector<const Observation*>;

  static Observation observe(const JobStacks& job, Clock::time_point now);
  static Verdict judge(const Observations& window, Clock::duration length, bool is_silent);

  Clock::duration patience_;
  std::deque<Observation> observations_;
};

}  // namespace platoon::launcher
