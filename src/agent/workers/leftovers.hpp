#pragma once

// Finds and kills the processes of a job whose agent and keeper were killed together, which leaves
// them in nobody's tree. They are known by the name of the agent's socket in their environment.

#include <string>

namespace platoon::agent {

// How the names of the workers' sockets begin, for one host of one job.
std::string worker_socket_prefix(const std::string& job_id, int host);

// Spares the processes of an agent that still runs, since they may be saving.
void kill_leftovers(const std::string& job_id, int host);

}  // namespace platoon::agent
