#pragma once

// What `run`, `submit`, `sweep`, `torchrun` and `rerun` share: from a submission to a job that runs
// or waits.

#include <string>

#include "launcher/queue/launch.hpp"
#include "launcher/watch/job_index.hpp"

namespace platoon::launcher {

// What sets a rerun apart from a new launch.
struct Repetition {
  std::string rerun_of;
  bool is_one_of_several = false;
};

// Prints the help or the plan, or launches the job. Returns the exit code; throws config::Error.
int launch(Submission submission, const std::optional<Repetition>& repetition = std::nullopt);

// The plan that a rerun would have; nothing if it could not be made, as outside the job's
// allocation.
std::optional<config::Plan> stored_plan(Submission submission);

// The processes of kSlurmJobRequest and kSlurmEndRequest. Both return the exit code.
int slurm_job_main(const watch::IndexEntry& job, const std::string& state_home);
int slurm_end_main(const watch::IndexEntry& job);

// Follows a sweep that this command has queued, and stops it at a signal. Returns the exit code.
int follow_own_sweep(const watch::IndexEntry& sweep, bool is_quiet);

// Tells the user of jobs whose queue has died, and how to resume them.
void report_lost_jobs();

}  // namespace platoon::launcher
