#pragma once

// The stacks of a job's ranks at one moment, as the launcher has gathered them from the hosts.

#include <map>
#include <string>

#include "launcher/hangs/position.hpp"

namespace platoon::launcher {

struct RankStacks {
  std::string host;
  link::WorkerStacks processes;
  Position position;
  std::string ending;  // "exited with code 0", if it has ended
  bool is_unreachable = false;
};

// That a rank has begun fewer collectives than another of one of its groups.
struct Lag {
  std::uint64_t count = 0;
  std::uint64_t most = 0;
};

struct JobStacks {
  std::map<int, RankStacks> ranks;
  std::map<int, Lag> lags;        // by rank
  std::uint64_t collectives = 0;  // the sum of all counts that NCCL or PyTorch has told
  bool is_partial = false;        // the job has further ranks, under other launchers

  // Call this once all positions are known. If most ranks wait in a collective, a rank that waits
  // for its GPU is taken to be at work there, as in an evaluation.
  void settle_gpu_waits();
  // Sets `lags` and `collectives`. `counts` has those of each host that has told any, by its name.
  // `addresses` has the hosts' names by address.
  void take_counts(const std::map<std::string, std::vector<link::CollectiveCount>>& counts,
                   const std::map<std::string, std::string>& addresses);
};

}  // namespace platoon::launcher
