#pragma once

// Chooses devices for `platoon torchrun`. torchrun starts as many workers as it is told, whatever
// GPUs there are, and hides none from them. So the devices here only say which GPU each worker is
// expected to take, for the sake of claims, health checks and reports.

#include "base/cores.hpp"
#include "launcher/hosts/devices/choice.hpp"

namespace platoon::launcher {

struct TorchrunChoice {
  DeviceChoice choice;
  // Whether an option of Platoon's has chosen the devices, or a GPU had to be passed over, so that
  // the workers would not find their own without masks.
  bool needs_masks = true;
};

// Throws ProblemError.
TorchrunChoice choose_as_torchrun(config::Host host, const config::Plan& plan,
                                  const config::TorchrunSettings& settings, const HostGpus& gpus,
                                  const ClaimsSeen& claims, const CoreCount& cores);

}  // namespace platoon::launcher
