#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

// The hosts that a scheduler has given the job in which the launcher runs.
struct Allocation {
  std::string owner;        // as in a sentence: "Slurm job 41"
  std::vector<Host> hosts;  // at least one, each once, under the scheduler's names
  std::string own_node;     // the scheduler's name for this machine, where it tells
  std::string objection;    // why this launcher must not take all of the hosts; empty if it may
  std::string marker;       // the variable without which there would be none
};

// Each is given the value of its marker, and may still find that there is no job. They throw Error.
std::optional<Allocation> kubeflow_allocation(const std::string& role, const Context& context);
std::optional<Allocation> slurm_allocation(const std::string& job, const Context& context);
std::optional<Allocation> pbs_allocation(const std::string& job, const Context& context);
std::optional<Allocation> lsf_allocation(const std::string& job, const Context& context);

}  // namespace platoon::config
