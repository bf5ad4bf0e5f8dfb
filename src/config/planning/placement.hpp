#pragma once

// Chooses a job's hosts, and the workers and devices of each, as far as the configuration says.
// GPUs that it leaves open are chosen at launch, in launcher/devices.

#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/planning/layers.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {

// The highest layer that sets `hosts` or `hostfile`; 0 if none does.
int layer_of_hosts(Layers& layers);

// The hosts of the job, in rank order: at least one, and none twice. Throws Error.
std::vector<Host> choose_hosts(Layers& layers, const std::optional<Allocation>& allocation,
                               const LaunchContext& context, const Warn& warn);

// Settles each host's count of workers and its devices, as far as they are known before launch.
// Throws Error.
void assign_devices(Plan& plan, Layers& layers, const LaunchContext& context, const Warn& warn);

}  // namespace platoon::config
