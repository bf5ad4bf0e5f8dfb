#pragma once

#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/words.hpp"

namespace platoon::config {

// The hosts of a file in the dialect of Open MPI, Horovod, DeepSpeed, MPICH or PBS: at least one,
// each once, in the order of first mention. Throws Error.
std::vector<Host> read_hostfile(const Word& path, const Context& context);

}  // namespace platoon::config
