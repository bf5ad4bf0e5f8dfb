#pragma once

// Works out the environment variables that the user has set for each host's workers.

#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/planning/layers.hpp"

namespace platoon::config {

// Gives each host the variables of [env], then of its [env HOST] sections, then of -e.
// Throws Error. Values may be secrets, so no message holds one.
void assign_variables(std::vector<Host>& hosts, Layers& layers, const LaunchContext& context,
                      const Warn& warn);

}  // namespace platoon::config
