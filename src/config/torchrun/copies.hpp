#pragma once

// A copy is a `platoon torchrun` that is started once on each host. Copies never talk to each
// other, so each must work out the same world from its own line and environment, with rank 0 on the
// host where the workers meet. A line from which it cannot is refused.

#include <optional>

#include "config/context.hpp"
#include "config/schedulers/outer_launcher.hpp"
#include "config/torchrun/meeting.hpp"
#include "config/torchrun_settings.hpp"

namespace platoon::config {

// Sets the part of the world and the place to meet. `task` is what another launcher says of this
// process. Throws Error.
void place_copy(Meeting meeting, const std::optional<OuterTask>& task, const LaunchContext& context,
                const Warn& warn, TorchrunSettings& settings);

}  // namespace platoon::config
