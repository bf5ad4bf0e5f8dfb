#pragma once

// Reads which devices Slurm has granted a job on one node, and turns that into options for srun.

#include <string>
#include <string_view>
#include <vector>

#include "config/plan.hpp"

namespace platoon::launcher {

// The options with which srun names a job, and asks for all its devices on one node.
// `details` is the output of `scontrol --details show job`.
std::vector<std::string> step_options(std::string_view details, const config::SlurmStep& step);

// The value of `name` in a line of scontrol's NAME=VALUE words.
std::string scontrol_field(std::string_view line, const std::string& name);

}  // namespace platoon::launcher
