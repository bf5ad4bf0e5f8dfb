#include "launcher/job/start/command.hpp"

#include "base/process.hpp"

namespace platoon::launcher {
namespace {

std::string pinned(const std::string& name, const config::Plan& plan, const config::Host& host,
                   const Environment& launcher_environment) {
  // A PATH set for the workers is a request to search it.
  if (name.find('/') != std::string::npos || host.env.contains("PATH")) return name;
  return find_program(name, value_of(launcher_environment, "PATH"), plan.workdir.value)
      .value_or(name);
}

}  // namespace

std::string python_for(const config::Plan& plan, const config::Host& host,
                       const Environment& launcher_environment) {
  return plan.python.value.empty() ? pinned("python3", plan, host, launcher_environment)
                                   : plan.python.value;
}

link::WorkerCommand command_for(const config::Plan& plan, const config::Host& host,
                                const Environment& launcher_environment) {
  const config::Command& command = plan.command;
  if (command.experiment.empty()) {
    return {.program = pinned(command.program, plan, host, launcher_environment),
            .arguments = command.arguments};
  }
  return {.experiment = command.experiment,
          .python = python_for(plan, host, launcher_environment),
          .arguments = command.arguments};
}

}  // namespace platoon::launcher
