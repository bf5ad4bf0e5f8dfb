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
std::vector<CapturedThread> capture(const link::reader_protocol::Capture& request);

// Whether this thread, and the children that it starts, can read that process's memory. If the
// kernel refuses, the agent reads for them from now on, which needs Linux 5.0.
bool may_read(int pid);
// Why it does not, and what the user can do.
std::string explain_refusal();

}  // namespace platoon::stacks
