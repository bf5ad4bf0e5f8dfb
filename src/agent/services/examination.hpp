#pragma once

// Gathers the versions, limits and free space of this host, for `platoon doctor`.

#include <functional>

#include "agent/processes/tool_runner.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

// May call back at once.
void examine(ToolRunner& tools, const link::Examine& request, const ProcessLimits& limits,
             std::function<void(link::Examined)> on_done);

}  // namespace platoon::agent
