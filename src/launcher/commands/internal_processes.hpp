#pragma once

// The roles in which Platoon starts its own executable: the queue, its runs, and Slurm's jobs.

#include <optional>
#include <string>
#include <vector>

namespace platoon::launcher {

// Runs this process as one that Platoon itself has started, and returns its exit code. Nothing if
// it is a command of the user's.
std::optional<int> run_as_internal_process(const std::vector<std::string>& arguments);

}  // namespace platoon::launcher
