#pragma once

// Chooses the device of each worker on one host, from -D, -n, --accelerator and --free.

#include <vector>

#include "config/plan.hpp"
#include "launcher/hosts/devices/gpu_use.hpp"

namespace platoon::launcher {

struct DeviceChoice {
  struct Worker {
    config::Device device;
    // These point into the HostGpus. They are null for a CPU or OpenCL device.
    const VisibleGpus* vendor = nullptr;
    const VisibleGpu* gpu = nullptr;
  };

  std::vector<Worker> workers;    // by local rank; never empty
  std::vector<Problem> warnings;  // of GPUs that are in use, or left out
};

// Whether `device` is of a kind that a host's list of GPUs has.
inline bool is_listed(const config::Device& device) {
  return device.kind != config::Device::Kind::cpu && device.kind != config::Device::Kind::opencl;
}

// Why nothing can run on `gpu`; empty if something can.
std::string obstacle_of(const link::Gpu& gpu);

// Finds the devices that were named for `host`, or else takes all that suit the plan.
// Throws ProblemError.
DeviceChoice choose_devices(const config::Host& host, const config::Plan& plan,
                            const HostGpus& gpus, const ClaimsSeen& claims);

}  // namespace platoon::launcher
