#pragma once

// Checks the values of torchrun's options that do not concern the hosts, and gives each its
// meaning: as an option of `platoon run`, as a setting of its own, as nothing, or as a refusal.

#include "config/command_line.hpp"
#include "config/context.hpp"
#include "config/torchrun/torchrun_line.hpp"
#include "config/torchrun_settings.hpp"

namespace platoon::config {

// The line as `platoon run` would take it. An option of Platoon's wins over torchrun's for the same
// thing. The program is python3 unless `runs_python` is false. Throws Error.
CommandLine as_run_line(const TorchrunLine& line, const LaunchContext& context);

bool runs_python(const TorchrunLine& line);

// All but the part of the world and the place to meet. Throws Error.
TorchrunSettings read_torchrun_settings(const TorchrunLine& line);

}  // namespace platoon::config
