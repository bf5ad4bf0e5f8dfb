#pragma once

// Reads a hostfile, in the dialect of Open MPI, Horovod, DeepSpeed, MPICH or PBS.

#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/words.hpp"

namespace platoon::config {

// Returns at least one host, each once, in the order of first mention. Throws Error.
std::vector<Host> read_hostfile(const Word& path, const LaunchContext& context);

}  // namespace platoon::config
