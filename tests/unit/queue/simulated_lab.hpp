#pragma once

// Plays a workload against the real `decide`. The hosts grant claims as ClaimService does, and the
// queues act as Allocator does, each on what links of unequal delay have brought it.
//
// These must hold:
// - No double booking. A queue claims only GPUs that it sees free, and as many as were asked for.
//   No two runs use one GPU.
// - No deadlock. Every run ends.
// - No starvation. Take a user's oldest unfinished job, at a moment when the faults are over and it
//   has no run under way, and allow for the clocks' skew. If the other users then have N unfinished
//   jobs, it starts within N + 2 times the longest run, whatever is launched later. A sweep counts
//   as one job, however many runs it has.
// - Order. A queue never starts a job before an equal, earlier one. Nor does another queue of that
//   user, unless the earlier one is starting too, or has lost a race for its GPUs.

#include <string>

#include "workload.hpp"

namespace platoon::launcher {

// How often each case has come up, to show that the workloads are not too easy.
struct LabTally {
  int runs_on_several_hosts = 0;
  int races_lost = 0;
  int runs_lost = 0;
  int passes = 0;  // of a user's job by a later one
  int waits_past_patience = 0;
  int endless_runs = 0;
};

// Returns the first rule that was broken, or nothing.
std::string play(const Workload& work, Dice& dice, LabTally& tally);

}  // namespace platoon::launcher
