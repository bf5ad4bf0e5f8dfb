#pragma once

// Reads one worker: which of its processes and threads the request needs, and for each the Python
// frames and the native ones, joined.

#include <functional>

#include "link/reader_protocol.hpp"

namespace platoon::stacks {

// Calls `take` for each process, parents first: once before reading it, in case that never ends,
// and once afterwards.
void read_worker(const link::reader_protocol::Assignment& assignment, int rank,
                 const std::function<void(const link::ProcessStacks&)>& take);

}  // namespace platoon::stacks
