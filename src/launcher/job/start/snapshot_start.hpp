#pragma once

// What a job with a snapshot asks of a host before it is prepared.

#include "launcher/job/job_spec.hpp"
#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

// How the lines of a sweep's launcher.log begin that say where a run's files are.
inline constexpr const char* kRunNoticeLead = "files of run ";

// The request that opens the job's copy on `host`. It also makes `prepare` fit for that copy.
link::OpenCopy open_copy_request(const JobSpec& job, const HostSetup& host, link::Prepare& prepare);

}  // namespace platoon::launcher
