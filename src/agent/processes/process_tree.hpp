#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <vector>

#include "link/observations.hpp"

namespace platoon::agent {

// How often SIGKILL is repeated, to catch processes born meanwhile, and when to give up on those
// that the kernel will not let go.
inline constexpr std::chrono::milliseconds kKillInterval{10};
inline constexpr std::chrono::seconds kKillPatience{2};

// From now on orphans below this process become its children, so none can leave its tree.
void adopt_orphans();

// Every process below this one, parents first.
std::vector<pid_t> list_descendants();

// Sends each SIGKILL, and returns them.
std::vector<pid_t> kill_descendants();

// Whether the kernel is already taking it down. Its peers may have seen its connections close long
// before it can be reaped: giving back a GPU takes a while.
bool is_exiting(pid_t pid);

// How each worker and its descendants stand. `workers` is by rank.
std::vector<link::ProcessState> inspect_workers(const std::map<int, pid_t>& workers);

// Sums over a worker and its descendants.
struct TreeTotals {
  char state = '?';  // of the worker itself
  std::chrono::milliseconds cpu_time{};
  std::uint64_t resident_bytes = 0;
};
std::map<int, TreeTotals> total_workers(const std::map<int, pid_t>& workers);

}  // namespace platoon::agent
