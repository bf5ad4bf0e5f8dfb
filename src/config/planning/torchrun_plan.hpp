#pragma once

// The steps in which the plan of `platoon torchrun` differs from that of `platoon run`: its
// defaults, whether it starts all hosts or only its own, and where the workers meet.

#include <optional>

#include "config/plan.hpp"
#include "config/planning/layers.hpp"
#include "config/schedulers/allocation.hpp"
#include "config/torchrun/torchrun_line.hpp"

namespace platoon::config {

// Call this before the hosts are chosen. If the launcher is to start only its own host, it clears
// `allocation` and the hosts of variables and rc files, and returns true. Throws Error.
bool begin_torchrun_plan(Plan& plan, const TorchrunLine& line, Layers& layers,
                         std::optional<Allocation>& allocation, const LaunchContext& context,
                         const Warn& warn);

// Fits the chosen hosts to --nnodes, and gives them torchrun's default of one worker. Throws Error.
void fit_hosts_to_torchrun(Plan& plan, const TorchrunLine& line, Layers& layers,
                           const LaunchContext& context);

}  // namespace platoon::config
