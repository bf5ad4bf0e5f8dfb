#pragma once

// Finds the user's controller program, and says how and where to run it.

#include <optional>
#include <string>

#include "config/plan.hpp"
#include "launcher/snapshot/job_code.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

struct ControllerCommand {
  link::WorkerCommand command;
  std::string folder;
};

// Nothing if the job has no controller of the user's.
std::optional<ControllerProgram> find_controller(const config::Plan& plan,
                                                 const Environment& environment);

// Throws config::Error if there are arguments for a controller that the job does not have.
void check_user_controller(const config::Plan& plan, const Environment& environment);

// Nothing if it has none. A job with a snapshot has the controller that it had when that was taken.
std::optional<ControllerCommand> user_controller_command(const config::Plan& plan,
                                                         const JobCode& code,
                                                         const Environment& environment,
                                                         const std::string& log_folder);

// The launcher's host, as the place of one process that takes no GPU.
config::Host user_controller_host(const config::Plan& plan);

}  // namespace platoon::launcher
