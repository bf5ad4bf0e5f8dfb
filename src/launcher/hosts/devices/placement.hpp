#pragma once

// Places the workers of one host: gives each its device, the masks that show it that device, and
// its cores.

#include <optional>
#include <string>
#include <vector>

#include "base/cores.hpp"
#include "base/environment.hpp"
#include "config/plan.hpp"
#include "link/inventory.hpp"

namespace platoon::launcher {

struct Placement {
  struct Worker {
    std::string device;
    int device_index = 0;          // its ordinal under `variables`
    std::optional<link::Gpu> gpu;  // if it has a GPU whose identity is known
    std::string gpu_key;           // the same for one GPU, by whichever name its host was reached
    Environment variables;         // masks, and what else follows from its device
    std::vector<int> cpus;         // none: unbound
  };

  std::vector<Worker> workers;  // by local rank
  std::vector<Problem> warnings;
  std::vector<link::GpuKey> to_claim;  // a GPU whose identity is in doubt cannot be claimed
};

bool needs_gpu_list(const config::Host& host);

struct HostFacts {
  const link::Inventory& inventory;
  const Environment& environment;  // the workers', with any mask that the host already has
  std::string own_name;
  CoreCount cores;
  std::string job_id;
};

// Gives each of a host's workers its device and cores. Throws ProblemError.
Placement place_workers(const config::Host& host, const config::Plan& plan, const HostFacts& facts);

}  // namespace platoon::launcher
