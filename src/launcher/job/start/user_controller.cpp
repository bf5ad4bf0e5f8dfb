#include "launcher/job/start/user_controller.hpp"

#include <algorithm>
#include <filesystem>

#include "base/process.hpp"
#include "config/error.hpp"
#include "launcher/job/start/worker_environment.hpp"

namespace platoon::launcher {

// An experiment's controller may lie beside the launcher, or beside workers that --workdir moved.
std::optional<ControllerProgram> find_controller(const config::Plan& plan,
                                                 const Environment& environment) {
  if (!plan.command.controller.empty()) return ControllerProgram{plan.command.controller, "."};
  if (plan.command.experiment.empty()) return std::nullopt;
  const std::string workdir = expand_home(plan.workdir.value, environment);
  const std::string executable = "./" + plan.command.experiment + "_controller";
  for (const std::string& folder : {std::string("."), workdir}) {
    const ProgramForm form = form_of_program(std::filesystem::path(folder) / executable);
    if (form == ProgramForm::executable) return ControllerProgram{executable, folder};
    if (form == ProgramForm::script) return ControllerProgram{executable + ".py", folder};
  }
  return std::nullopt;
}

void check_user_controller(const config::Plan& plan, const Environment& environment) {
  const config::Command& command = plan.command;
  if (command.controller_arguments.empty() || find_controller(plan, environment)) return;
  throw config::Error("-c gives arguments to a controller, but " +
                      (command.experiment.empty()
                           ? "the job has none; name one with --controller"
                           : "there is no " + command.experiment + "_controller or " +
                                 command.experiment + "_controller.py in this folder"));
}

std::optional<ControllerCommand> user_controller_command(const config::Plan& plan,
                                                         const JobCode& code,
                                                         const Environment& environment,
                                                         const std::string& log_folder) {
  const std::optional<ControllerProgram> found =
      code.snapshot ? code.controller : find_controller(plan, environment);
  if (!found) return std::nullopt;
  link::WorkerCommand command{.program = found->file};
  if (found->file.ends_with(".py")) {
    command = {.program = python_for(plan, user_controller_host(plan), environment),
               .arguments = {"-u", found->file}};
  }
  const std::string& experiment = plan.command.experiment;
  std::vector<std::string>& arguments = command.arguments;
  arguments.insert(
      arguments.end(),
      {experiment.empty() ? plan.name.value : experiment, std::filesystem::absolute(log_folder),
       std::ssize(plan.hosts) - plan.spares.value > 1 ? "--multi" : "--single"});
  arguments.insert(arguments.end(), plan.command.controller_arguments.begin(),
                   plan.command.controller_arguments.end());
  return ControllerCommand{std::move(command), found->folder};
}

config::Host user_controller_host(const config::Plan& plan) {
  const auto local = std::ranges::find_if(plan.hosts, &config::Host::is_local);
  config::Host host{.name = this_host_name(), .is_local = true};
  host.devices.value.emplace();
  host.env = (local != plan.hosts.end() ? *local : plan.hosts.front()).env;
  return host;
}

}  // namespace platoon::launcher
