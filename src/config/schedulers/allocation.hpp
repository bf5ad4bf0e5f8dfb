#pragma once

// Finds the hosts that a scheduler or operator has allocated to the launcher's job. To add one,
// give it a function and a row in kSchedulers. If its hosts cannot be reached from here, it belongs
// in outer_launcher.cpp instead.

#include <optional>
#include <string>
#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

// The hosts that a scheduler has given the job in which the launcher runs.
struct Allocation {
  // Whether the first host is there only to run the job's script.
  enum class LaunchNode { none, likely, certain };

  std::string owner;         // as in a sentence: "Slurm job 41"
  std::vector<Host> hosts;   // each once, under the scheduler's names; none only with `misuse`
  std::string own_node;      // the scheduler's name for this machine, if it gives one
  std::string misuse;        // if not empty, the error for using all of the hosts
  std::string job_variable;  // set inside this scheduler's jobs: SLURM_JOB_ID
  LaunchNode launch_node = LaunchNode::none;
};

// Each takes the value of its `job_variable`, and may still find that there is no job. They throw
// Error.
std::optional<Allocation> kubeflow_allocation(const std::string& role,
                                              const LaunchContext& context);
std::optional<Allocation> slurm_allocation(const std::string& job, const LaunchContext& context);
std::optional<Allocation> pbs_allocation(const std::string& job, const LaunchContext& context);
std::optional<Allocation> lsf_allocation(const std::string& job, const LaunchContext& context);
std::optional<Allocation> oar_allocation(const std::string& file, const LaunchContext& context);
std::optional<Allocation> cobalt_allocation(const std::string& file, const LaunchContext& context);
std::optional<Allocation> grid_engine_allocation(const std::string& file,
                                                 const LaunchContext& context);
std::optional<Allocation> flux_allocation(const std::string& uri, const LaunchContext& context);
std::optional<Allocation> volcano_allocation(const std::string& hosts,
                                             const LaunchContext& context);
std::optional<Allocation> mpi_hostfile_allocation(const std::string& file,
                                                  const LaunchContext& context);

// For those functions. A host that is listed again keeps its place, and its slots add up.
void add_slots(Allocation& allocation, const Word& name, const Word& slots);
// The hosts of a list such as n[1-4],big.
std::vector<Host> parse_node_list(const Word& list);

// `name` without its domain, which schedulers, `hostname` and users may or may not give. An IP
// address stays whole.
std::string short_name(const std::string& name);

// The allocation that the launcher runs in, with this machine recognised. Throws Error.
std::optional<Allocation> find_allocation(const LaunchContext& context);

// The hosts that the user has `named`, with what the allocation says of each. Unless `keep_names`,
// they take the scheduler's names. Throws Error for a host outside the allocation.
std::vector<Host> hosts_within(const Allocation& allocation, std::vector<Host> named,
                               bool keep_names);

// Warns if a launch node is likely to be among the `hosts` that were taken from the allocation.
void check_launch_node(const Allocation& allocation, const std::vector<Host>& hosts,
                       const Warn& warn);

// Decides which hosts of a finished plan are reached through srun. Warns if an SSH login could take
// GPUs that the scheduler has given to another job.
void choose_transports(Plan& plan, const Allocation& allocation, const LaunchContext& context,
                       const Warn& warn);

}  // namespace platoon::config
