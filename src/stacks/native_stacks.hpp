#pragma once

// Unwinds the threads that the agent has captured, with elfutils' libdw.

#include <vector>

#include "stacks/ancestor.hpp"

namespace platoon::stacks {

// The frames of each of `threads`. They end where Python's interpreter begins, since the Python
// frames go on from there.
std::vector<link::Frames> unwind(int pid, const std::vector<CapturedThread>& threads);

}  // namespace platoon::stacks
