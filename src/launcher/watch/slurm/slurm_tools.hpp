#pragma once

// Runs Slurm's commands, and reads what squeue says of the user's jobs.

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/children.hpp"

namespace platoon::launcher::watch {

// Both throw ProblemError if there is no such command.
SpawnRequest slurm_tool(std::vector<std::string> words);
// Blocks until the command ends, and kills it after `timeout`.
ToolResult run_slurm_tool(std::vector<std::string> words, std::chrono::seconds timeout,
                          const std::string& input = "");
// Its own words, or else how it has ended.
std::string complaint_of(const std::string& tool, const ToolResult& result);

// A setting of the cluster that Slurm's commands reach, such as ClusterName. Throws ProblemError.
std::string slurm_setting(const std::string& name, std::chrono::seconds timeout);

// A job of Slurm's, or one task of an array.
struct SlurmTask {
  std::string state;
  int restarts = 0;
  std::string nodes;
  std::string reason;

  bool is_pending() const;
  bool has_ended() const;
};

// By their place in the array. A job that is no array has the task 0.
using SlurmTasks = std::map<int, SlurmTask>;

// By Slurm's id, with those that have ended a short while ago. Nothing if squeue fails.
std::optional<std::map<std::string, SlurmTasks>> list_slurm_jobs();

}  // namespace platoon::launcher::watch
