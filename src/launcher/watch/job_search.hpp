#pragma once

// Finds the user's jobs, and the one that a word on the command line stands for.

#include <string>
#include <vector>

#include "launcher/watch/known_job.hpp"

namespace platoon::launcher::watch {

// This user's unfinished and recent jobs and sweeps, the latest first. It has no runs.
std::vector<KnownJob> list_jobs();
// Whether `wanted` is the whole id of a job of this user on this host. It reads no disk.
bool is_id_of_job_here(const std::string& wanted);
// As `list_jobs`, but only the job or sweep itself if `wanted` gives its whole id. A script that
// submits thousands of jobs with --after would otherwise have the queue describe them all, each
// time. A job that runs here is then found even while its disk or the home folder blocks.
std::vector<KnownJob> list_jobs_for(const std::string& wanted);

// The place in `jobs` of the one that `wanted` stands for: a name, an id or the start of one,
// SWEEP.N, a log folder, or "latest" or nothing. One that `jobs` lacks is added at the end. Throws
// config::Error.
std::size_t place_of(std::vector<KnownJob>& jobs, const std::string& wanted);
// The same, but takes it out.
KnownJob take_job(std::vector<KnownJob>& jobs, const std::string& wanted);

}  // namespace platoon::launcher::watch
