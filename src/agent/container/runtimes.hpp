#pragma once

// Chooses among Docker, Podman and Apptainer, and words the commands for each.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/processes/tool_runner.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

struct Runtime {
  enum class Kind { docker, podman, apptainer };

  Kind kind = Kind::docker;
  std::string name;
  std::string path;
};

// An image that is a file is Apptainer's. Any other goes to the runtime that has it, or else to the
// first that works, which will pull it. `on_chosen` may run at once.
void choose_runtime(ToolRunner& tools, const link::OpenContainer& request,
                    std::function<void(const Runtime&)> on_chosen,
                    std::function<void(const Problem&)> on_failure);

// The arguments that run this agent's program with `arguments` in a container called `name`. It
// shares the host's network, processes, shared memory and user, so that claims, the workers' socket
// and process ids mean the same on both sides. Throws ProblemError.
std::vector<std::string> run_arguments(const Runtime& runtime, const link::OpenContainer& request,
                                       const std::string& name,
                                       const std::vector<std::string>& arguments);

// Those that kill and remove it. None if it is only processes of the agent's.
std::vector<std::string> removal_arguments(const Runtime& runtime, const std::string& name);

}  // namespace platoon::agent
