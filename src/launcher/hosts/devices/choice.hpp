#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "config/plan.hpp"
#include "launcher/hosts/devices/masks.hpp"

namespace platoon::launcher {

// The host lacks a device that it was given. The message says what to do.
class NoSuchDevice : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The host may have the device, but its driver or tool does not say. The message says what to do.
class GpuFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Choice {
  struct Worker {
    config::Device device;
    // Within the HostGpus; null for a CPU or OpenCL device.
    const VisibleGpus* vendor = nullptr;
    const VisibleGpu* gpu = nullptr;
  };

  std::vector<Worker> workers;        // by local rank; never empty
  std::vector<std::string> warnings;  // of GPUs that are in use, or left out
};

// Finds the devices that were named for `host`, or else takes all that suit the plan.
// Throws NoSuchDevice and GpuFault.
Choice choose_devices(const config::Host& host, const config::Plan& plan, const HostGpus& gpus);

}  // namespace platoon::launcher
