#pragma once

#include "base/environment.hpp"
#include "config/plan.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

// What `host` is to run. A name that the launcher finds in its PATH becomes that full path, so a
// host that lacks the active Python environment refuses the job rather than use another Python.
link::WorkerCommand command_for(const config::Plan& plan, const config::Host& host,
                                const Environment& launcher_environment);

// What runs an experiment's script there.
std::string python_for(const config::Plan& plan, const config::Host& host,
                       const Environment& launcher_environment);

}  // namespace platoon::launcher
