#pragma once

#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/planning/layers.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {

// The hosts of the job, in rank order: at least one, and none twice. Throws Error.
std::vector<Host> choose_hosts(Layers& layers, const std::optional<Allocation>& allocation,
                               const Context& context, const Warn& warn);

}  // namespace platoon::config
