#pragma once

// The reader's requests to the agent, for what only an ancestor of the workers may do. Any thread
// may make them.

#include <string>
#include <vector>

#include "link/reader_protocol.hpp"

namespace platoon::stacks {

using link::reader_protocol::CapturedThread;

// Throws if the agent has sent none.
link::reader_protocol::Assignment receive_assignment();

// Empty if the agent could not.
std::vector<CapturedThread> capture(int pid, std::vector<int> tids);

// Whether the kernel lets this process read that one's memory, itself or through the agent.
bool may_read(int pid);
// Why it does not, and what the user can do.
std::string explain_refusal();

// From now on the agent reads memory for this thread, and for the threads and children that it
// starts. It does nothing on a kernel older than 5.0.
void have_reads_proxied();

}  // namespace platoon::stacks
