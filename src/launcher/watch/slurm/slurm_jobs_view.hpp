#pragma once

// What the user's commands add to the record of a job that --slurm has handed over, and how they
// stop it. One call of squeue serves all jobs, and is repeated less often the longer a command
// runs.

#include <string>

#include "launcher/watch/job_view.hpp"

namespace platoon::launcher::watch {

// The first argument of the process that runs --notify for an end which no node has seen. The job's
// id and folder follow.
inline constexpr const char* kSlurmEndRequest = "--slurm-job-ended";

// Brings `job`, which is no run and was just read from its record, up to date. The record too gets
// what only Slurm knows, unless the job is another cluster's. It may block for some seconds.
void consult_slurm(JobView& job);

// What scancel and --dependency call a job, a sweep or a run. Throws ProblemError unless it is this
// cluster's, since the name would mean another job here.
std::string slurm_name_of(const JobView& job);

// Throws ProblemError.
void cancel_in_slurm(const JobView& job, bool skips_grace);

}  // namespace platoon::launcher::watch
