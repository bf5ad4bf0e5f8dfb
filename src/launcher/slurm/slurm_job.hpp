#pragma once

// The job process that Slurm starts on a node, for a job or for one run of a sweep.

#include "launcher/queue/launch.hpp"
#include "launcher/watch/job_index.hpp"

namespace platoon::launcher {

// Its first argument. The job's id, its log folder and the user's XDG_STATE_HOME follow. Slurm may
// hold a job across an upgrade of Platoon, so this form must go on working.
inline constexpr const char* kSlurmJobRequest = "--slurm-job";

// Takes out of `environment` the user's usual hosts and devices, which are not the allocation's.
void leave_hosts_to_slurm(Environment& environment);

// `launch` has the submission and its plan in this allocation. Returns the exit code.
int run_slurm_job(Launch launch, const watch::IndexEntry& job);

// Runs --notify for the end that the job's record has.
int tell_of_slurm_end(const Launch& launch, const watch::IndexEntry& job);

}  // namespace platoon::launcher
