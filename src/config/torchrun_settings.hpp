#pragma once

// What the plan of `platoon torchrun` holds beyond that of `platoon run`.

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace platoon::config {

// A launcher's place among those that were started once on each host. Each has as many workers as
// the others, and supervises only its own. A launcher that starts all hosts is node 0 of 1.
struct WorldPart {
  int node_rank = 0;
  int nodes = 1;

  bool is_partial() const { return nodes > 1; }
  static auto fields(auto& self) { return std::tie(self.node_rank, self.nodes); }
};

// The value of --redirects or --tee. Bit 1 is standard output, and bit 2 standard error.
struct StreamChoice {
  int of_all = 0;
  std::map<int, int> by_local_rank;

  bool has(int local_rank, int fd) const {
    return ((by_local_rank.contains(local_rank) ? by_local_rank.at(local_rank) : of_all) & fd) != 0;
  }
  static auto fields(auto& self) { return std::tie(self.of_all, self.by_local_rank); }
};

struct TorchrunSettings {
  // What a host that has no count of its own gets a worker for.
  enum class WorkerPer : std::uint8_t { gpu, cpu, gpu_or_cpu };

  WorldPart part;
  WorkerPer worker_per = WorkerPer::gpu_or_cpu;
  bool hides_gpus = false;  // --cpu is on
  bool has_virtual_local_rank = false;
  std::string role = "default";
  std::string run_id;       // empty: the job's id
  std::string master_addr;  // empty: Platoon's choice
  int master_port = 0;      // 0: Platoon's choice
  StreamChoice redirects;
  StreamChoice tee;
  std::vector<int> shown_local_ranks;  // empty: all

  bool shows(int local_rank, int fd) const {
    return (shown_local_ranks.empty() || std::ranges::count(shown_local_ranks, local_rank) > 0) &&
           (tee.has(local_rank, fd) || !redirects.has(local_rank, fd));
  }

  static auto fields(auto& self) {
    return std::tie(self.part, self.worker_per, self.hides_gpus, self.has_virtual_local_rank,
                    self.role, self.run_id, self.master_addr, self.master_port, self.redirects,
                    self.tee, self.shown_local_ranks);
  }
};

}  // namespace platoon::config
