#pragma once

#include <cstdint>
#include <functional>

#include "base/fd.hpp"

namespace platoon::agent {

// Runs `agent` in a child, and kills all that is left when that child ends or freezes. `agent` gets
// a socket that turns readable if this process dies, and must then clean up in its place. Call it
// before there are threads. Returns the exit code, in both processes.
int run_under_keeper(const std::function<int(Fd keeper)>& agent);

// From the agent: it runs, and is frozen if it does not say so again within `patience_ms`.
void reassure_keeper(int keeper, std::int64_t patience_ms);

}  // namespace platoon::agent
