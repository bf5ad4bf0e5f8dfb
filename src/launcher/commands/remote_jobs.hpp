#pragma once

// Reaches jobs that were launched on other hosts which share the user's home. A helper process logs
// in there as `platoon run` would, and has each host's agent join a tunnel to a job's status
// socket. The command itself needs no event loop, and talks to such a job as to one of this host.

#include <optional>
#include <set>
#include <span>
#include <string>

#include "config/plan.hpp"
#include "launcher/watch/known_job.hpp"

namespace platoon::launcher {

// A plan with only these hosts. The way in, and a host's user and port, are those of `launch`, or
// else of the user's variables and rc files. Throws config::Error.
config::Plan plan_to_reach(const std::set<std::string>& names,
                           std::optional<config::Plan> launch = std::nullopt);

// Passes over jobs that have ended, run here, are another user's or are Slurm's. It forks, so no
// other thread may run yet. The helper ends with the last of these jobs.
void reach_other_hosts(std::span<watch::KnownJob> jobs);

// "cannot reach HOST, where JOB was launched: ...". Empty unless that has failed.
std::string describe_unreachable(const watch::KnownJob& job);

// For a job whose launcher has died. Its agents may take that for a broken connection, and would
// keep their workers running for the host timeout. A host that cannot be reached in a few seconds,
// or without a question, is passed over in silence. These fork too.
void dismiss_agents(config::Plan plan, const std::string& job_id);
void dismiss_agents(const watch::JobView& job);

}  // namespace platoon::launcher
