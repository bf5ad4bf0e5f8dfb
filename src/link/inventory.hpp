#pragma once

// The GPUs that an agent finds on its host, before CUDA_VISIBLE_DEVICES or the like hides any. A
// change here raises link::kVersion.

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/problem.hpp"
#include "link/claims.hpp"

namespace platoon::link {

// A process that uses a GPU. Empty text and zeros stand for what the host does not show.
struct GpuUser {
  int pid = 0;
  std::string user;
  std::string program;
  std::int64_t memory_mib = 0;
  std::int64_t started_ms = 0;  // since 1970
  static auto fields(auto& self) {
    return std::tie(self.pid, self.user, self.program, self.memory_mib, self.started_ms);
  }
};

// A GPU that is split into MIG instances is listed once per instance, with the same index and bus.
struct Gpu {
  int index = 0;     // nvidia-smi's, ROCr's or Level Zero's
  std::string uuid;  // may be empty; Intel's repeat from host to host
  std::string name;
  std::int64_t memory_mib = 0;  // 0: unknown
  std::string bus;              // as sysfs spells it: 0000:3b:00.0
  std::vector<GpuUser> users;
  std::vector<int> near_cpus;  // on its NUMA node, and open to the agent
  bool is_integrated = false;
  int tiles = 1;
  bool lacks_instances = false;  // in MIG mode with no instance, so nothing can run on it
  std::string parent_uuid;       // of a MIG instance
  std::string instance_ids;      // of a MIG instance: "GPU instance/compute instance"
  std::string defect;            // why it cannot work, in its driver's words; empty if it can
  bool is_prohibited = false;    // its compute mode lets no program use it
  std::string concern;           // why it may fail, though it still works: "has ..." or "needs ..."

  bool is_instance() const { return !parent_uuid.empty(); }
  static auto fields(auto& self) {
    return std::tie(self.index, self.uuid, self.name, self.memory_mib, self.bus, self.users,
                    self.near_cpus, self.is_integrated, self.tiles, self.lacks_instances,
                    self.parent_uuid, self.instance_ids, self.defect, self.is_prohibited,
                    self.concern);
  }
};

inline Problem gpu_fault(std::string what, std::string fix) {
  return Problem::quoting(Problem::Code::gpu_fault, std::move(what), std::move(fix));
}

// The GPUs of one vendor, by index.
struct GpuList {
  std::vector<Gpu> gpus;
  bool has_card = false;          // the kernel shows a discrete GPU, working or not
  std::optional<Problem> fault;   // why the GPUs could not be listed
  std::string users_fault;        // why their users could not be listed
  std::vector<std::string> lost;  // the buses of cards that no driver has started
  static auto fields(auto& self) {
    return std::tie(self.gpus, self.has_card, self.fault, self.users_fault, self.lost);
  }
};

struct Inventory {
  GpuList nvidia;
  GpuList amd;
  GpuList intel;
  std::string boot_id;  // tells machines of the same name apart
  Claims claims;
  static auto fields(auto& self) {
    return std::tie(self.nvidia, self.amd, self.intel, self.boot_id, self.claims);
  }
};

}  // namespace platoon::link
