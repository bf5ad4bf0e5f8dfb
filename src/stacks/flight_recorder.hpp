#pragma once

// Reads from PyTorch's flight recorder how many collectives each worker has begun. PyTorch dumps it
// at a timeout, and on request if the user has set TORCH_NCCL_DEBUG_INFO_PIPE_FILE. Platoon does
// not set that itself, because a worker that cannot make the pipe, as in a container, fails.

#include <map>
#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "link/stacks.hpp"

namespace platoon::stacks {

// `workers` has pids by rank, and `environment` is theirs. Dumps that are not recent are ignored.
std::vector<link::CollectiveCount> read_flight_recorders(const std::map<int, int>& workers,
                                                         const Environment& environment);

// One count for each process group. Empty if `dump` is damaged.
std::vector<link::CollectiveCount> counts_in_dump(std::string_view dump, int pid);

}  // namespace platoon::stacks
