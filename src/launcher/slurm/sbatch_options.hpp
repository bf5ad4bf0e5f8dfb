#pragma once

// Turns the options of `submit` or `sweep` into those of sbatch. It does no I/O.

#include <string>
#include <vector>

#include "launcher/queue/launch.hpp"

namespace platoon::launcher {

// Throws config::Error if the launch asks for what Slurm must decide, or --slurm for what Platoon
// must.
void check_fit_for_slurm(const Launch& launch);

// Those of --slurm come last, and so win. `after` is Slurm's name for the job to follow, or empty.
std::vector<std::string> sbatch_options(const Launch& launch, const std::string& after,
                                        const std::string& output_file);

}  // namespace platoon::launcher
