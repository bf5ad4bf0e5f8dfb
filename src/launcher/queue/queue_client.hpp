#pragma once

// Hands a job or a sweep to the user's queue process or borrows its links, and starts that process
// if none runs.

#include <string>

#include "base/fd.hpp"
#include "launcher/queue/launch.hpp"

namespace platoon::launcher {

// Returns the log folder once the queue has accepted it. Meanwhile it prints the queue's warnings
// and puts ssh's questions to the user. Throws ProblemError if the job is refused.
std::string submit_to_queue(Launch launch);

// The socket for a LingerClient, or none if the launch is to make its own connections. It also
// carries out `--linger 0`. Throws ProblemError if --linger cannot be had.
Fd borrow_links(const Launch& launch);

}  // namespace platoon::launcher
