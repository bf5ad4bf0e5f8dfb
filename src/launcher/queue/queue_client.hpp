#pragma once

// Hands a job or a sweep to the user's queue process, and starts that if none runs.

#include <string>

#include "launcher/queue/launch.hpp"

namespace platoon::launcher {

// Returns the log folder once the queue has accepted it. Meanwhile it prints the queue's warnings
// and puts ssh's questions to the user. Throws ProblemError if the job is refused.
std::string submit_to_queue(Launch launch);

}  // namespace platoon::launcher
