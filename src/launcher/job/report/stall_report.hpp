#pragma once

// The part of a failure report that describes a stalled job.

#include <string>
#include <vector>

#include "launcher/job/roster.hpp"

namespace platoon::launcher {

// "ranks 0-2", "the controller" or "rank 3 and the controller". `ids` ascend.
std::string describe_processes(const std::vector<ProcessId>& ids, const Roster& roster);

// Which ranks lag, and what each process was doing when the job was found to hang.
std::vector<std::string> describe_stall(const Roster& roster);

}  // namespace platoon::launcher
