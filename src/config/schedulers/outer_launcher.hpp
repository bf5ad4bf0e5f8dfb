#pragma once

// Recognises a launcher that an operator, a cloud service or another launcher has started as one of
// several processes. Platoon can neither join the others nor reach their hosts, so it says so.

#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

// Warns if a job on `hosts` is unlikely to be the one that was meant. `are_chosen` tells that the
// command line or a variable names the hosts, and `are_allocated` that a scheduler does.
void check_outer_launcher(const std::vector<Host>& hosts, bool are_chosen, bool are_allocated,
                          const LaunchContext& context, const Warn& warn);

}  // namespace platoon::config
