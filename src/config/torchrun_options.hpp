#pragma once

// The table of the options of PyTorch's torchrun, as of 2.16, which `platoon torchrun` takes beside
// those of `platoon run`. Its parser, help and shell completion work from it.

#include "config/options.hpp"

namespace platoon::config {

OptionTable torchrun_options();

}  // namespace platoon::config
