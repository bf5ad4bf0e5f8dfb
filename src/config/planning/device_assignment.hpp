#pragma once

#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/planning/layers.hpp"

namespace platoon::config {

// Settles each host's count of workers and its devices, as far as they are known before launch.
// Throws Error.
void assign_devices(std::vector<Host>& hosts, Layers& layers, const Context& context,
                    const Warn& warn);

}  // namespace platoon::config
