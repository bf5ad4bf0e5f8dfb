#pragma once

// The set-up of the job process, which runs behind the front end: its event loop, children and
// console.

#include <functional>

#include "base/children.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {

// Runs `work`, delivers all that it has printed, and returns the process's exit code.
int run_job_process(Fd front_end,
                    const std::function<ExitCode(EventLoop&, Children&, Console&)>& work);

}  // namespace platoon::launcher
