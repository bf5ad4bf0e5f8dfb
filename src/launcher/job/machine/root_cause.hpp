#pragma once

#include <optional>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/job/outcome.hpp"

// Tells the cause of a failure from its consequences, which are often heard of first. All times
// are the launcher's: hosts' clocks play no part.
namespace platoon::launcher {

// How long a process may take to exit once it has printed its error.
inline constexpr std::chrono::seconds kSlowExit{60};

// An error that a process printed as the last thing of note.
struct Symptom {
  Clock::time_point at;    // when its first line arrived
  bool lost_peer = false;  // it complains of another process's end
  bool uncaught = false;   // it is one that ends a program, rather than one that was only logged
};

// A failure that was heard of, or a process that ended badly once Platoon was stopping it.
struct ObservedFailure {
  Failure failure;
  Clock::time_point at;  // when it was heard; for a lost host, when it must have been gone
  int signal_sent = 0;   // by Platoon, before the process ended
  std::optional<Symptom> symptom;
};

// `all` are in the order heard, and the first set the stop off. Returns the cause, and then
// the other failures that are not Platoon's own doing.
std::vector<Failure> root_cause_first(const std::vector<ObservedFailure>& all);

}  // namespace platoon::launcher
