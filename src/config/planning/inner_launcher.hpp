#pragma once

// Finds another launcher, such as torchrun or mpirun, in the workers' command or their shell
// script. Each worker would run a copy of it, and so a job of its own.

#include "config/command_line.hpp"
#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

// Warns, with the command that starts one job.
void check_inner_launcher(const Plan& plan, const CommandLine& line, const LaunchContext& context,
                          const Warn& warn);

}  // namespace platoon::config
