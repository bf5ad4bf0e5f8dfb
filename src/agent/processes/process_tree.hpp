#pragma once

// Lists, inspects and kills the descendants of this process, by reading /proc.

#include <sys/types.h>

#include <chrono>
#include <map>
#include <vector>

#include "link/observations.hpp"

namespace platoon::agent {

// How often SIGKILL is repeated, to catch processes born meanwhile, and when to give up on those
// that the kernel will not let go.
inline constexpr std::chrono::milliseconds kKillInterval{10};
inline constexpr std::chrono::seconds kKillTimeout{2};

// From now on orphans below this process become its children, so none can leave its tree.
void adopt_orphans();

// Every process below this one, parents first.
std::vector<pid_t> list_descendants();

// Sends SIGKILL to every descendant, and returns their pids.
std::vector<pid_t> kill_descendants();

// Whether the process has begun to exit. Its peers may see its connections close long before it can
// be reaped, since releasing a GPU takes a while.
bool is_exiting(pid_t pid);

// The state of each worker and of its descendants. `workers` is by rank.
std::vector<link::ProcessState> inspect_workers(const std::map<int, pid_t>& workers);

// Sums over a worker and its descendants.
struct TreeTotals {
  char state = '?';  // of the worker itself
  std::chrono::milliseconds cpu_time{};
  std::uint64_t resident_bytes = 0;
};
std::map<int, TreeTotals> total_workers(const std::map<int, pid_t>& workers);

}  // namespace platoon::agent
