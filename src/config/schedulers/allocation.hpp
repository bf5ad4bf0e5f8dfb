#pragma once

// Finds the hosts that Slurm, PBS, LSF or Kubeflow has allocated to the launcher's job. To add a
// scheduler, give it a file with one function, and a row in kSchedulers.

#include <optional>
#include <string>
#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

// The hosts that a scheduler has given the job in which the launcher runs.
struct Allocation {
  std::string owner;         // as in a sentence: "Slurm job 41"
  std::vector<Host> hosts;   // at least one, each once, under the scheduler's names
  std::string own_node;      // the scheduler's name for this machine, if it gives one
  std::string misuse;        // if not empty, the error for using all of the hosts
  std::string job_variable;  // set inside this scheduler's jobs: SLURM_JOB_ID
};

// Each takes the value of its `job_variable`, and may still find that there is no job. They throw
// Error.
std::optional<Allocation> kubeflow_allocation(const std::string& role,
                                              const LaunchContext& context);
std::optional<Allocation> slurm_allocation(const std::string& job, const LaunchContext& context);
std::optional<Allocation> pbs_allocation(const std::string& job, const LaunchContext& context);
std::optional<Allocation> lsf_allocation(const std::string& job, const LaunchContext& context);

// The allocation that the launcher runs in, with this machine recognised. Throws Error.
std::optional<Allocation> find_allocation(const LaunchContext& context);

// The hosts that the user has `named`, with what the allocation says of each. Unless `keep_names`,
// they take the scheduler's names. Throws Error for a host outside the allocation.
std::vector<Host> hosts_within(const Allocation& allocation, std::vector<Host> named,
                               bool keep_names);

// Decides which hosts of a finished plan are reached through srun. Warns if an SSH login could take
// GPUs that the scheduler has given to another job.
void choose_transports(Plan& plan, const Allocation& allocation, const LaunchContext& context,
                       const Warn& warn);

}  // namespace platoon::config
