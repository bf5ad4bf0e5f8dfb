#pragma once

// Finds the root cause among an attempt's failures. The first to be reported is often only a
// consequence, such as a rank that lost its peer. All times are the launcher's, so hosts' clocks
// play no part.

#include <optional>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/job/outcome.hpp"

namespace platoon::launcher {

// How long a process may take to exit once it has printed its error.
inline constexpr std::chrono::seconds kSlowExit{60};

// The error with which a process's output ends.
struct Symptom {
  Clock::time_point at;    // when its first line arrived
  bool lost_peer = false;  // it complains of another process's end
  bool uncaught = false;   // it ended the program, and was not just logged
  bool timed_out = false;  // it gave up waiting for another rank, which counts as a lost peer too
};

// A failure with the evidence about it. This includes a process that ended badly while Platoon was
// stopping it.
struct ObservedFailure {
  Failure failure;
  Clock::time_point at;        // when it was reported; for a lost host, when it must have been gone
  int signal_sent = 0;         // by Platoon, before the process ended
  bool out_of_memory = false;  // as in event::ProcessEnded
  std::optional<Symptom> symptom;
};

// Whether a process and then its agent were killed together. Slurm kills a cancelled step's
// processes one at a time, so the agent may report a worker's death before its own.
bool died_with_host(const ObservedFailure& observed, const ObservedFailure& of_host);

// `all` are in the order reported, and the first made Platoon stop the attempt. Returns the root
// cause, and then the other failures that the stop did not cause.
std::vector<Failure> root_cause_first(const std::vector<ObservedFailure>& all);

}  // namespace platoon::launcher
