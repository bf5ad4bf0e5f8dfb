#pragma once

// Lists, inspects and kills the descendants of this process, by reading /proc.

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "link/observations.hpp"

namespace platoon::agent {

// How often SIGKILL is repeated, to catch processes born meanwhile, and when to give up on those
// that the kernel will not let go.
inline constexpr std::chrono::milliseconds kKillInterval{10};
inline constexpr std::chrono::seconds kKillTimeout{2};

// From now on orphans below this process become its children, so none can leave its tree.
void adopt_orphans();

// An exempt child outlasts the attempts. It and all below it do not count as descendants here.
void set_exempt(pid_t child, bool is_exempt);

// Those that have ended count until they are reaped.
bool has_descendants();

// What a process runs and what it does with signals, with the same for all below it.
struct ProcessNode {
  pid_t pid = 0;
  std::vector<std::string> arguments;
  bool waits_for_child = false;  // its main thread does
  bool is_stopped = false;
  bool is_fork = false;      // it still runs its parent's program
  std::uint64_t caught = 0;  // signal N is bit N - 1
  std::uint64_t ignored = 0;
  std::vector<ProcessNode> children;

  // The first argument, without its folder.
  std::string program() const;
  bool is_shell() const;  // by the name of its program
  // A process that waits for a signal counts as catching it. So does one that blocks it, unless it
  // is a shell.
  bool catches(int signal) const { return ((caught >> (signal - 1)) & 1) != 0; }
  bool ignores(int signal) const { return ((ignored >> (signal - 1)) & 1) != 0; }
};

// This process's children. Those that have ended are left out at every level.
std::vector<ProcessNode> describe_descendants();

// The value that a variable had when the process started; empty if it is unset or cannot be read.
std::string variable_of(pid_t pid, const std::string& name);

// Every live process of the host that shares its session with one that `is_wanted`, or is below
// such a one.
std::vector<pid_t> list_sessions_of(const std::function<bool(pid_t)>& is_wanted);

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
