#pragma once

#include <functional>

#include "base/children.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {

// Equips the process behind the front end, runs `work`, and delivers all that it has said.
int run_job_process(Fd front_end,
                    const std::function<ExitCode(EventLoop&, Children&, Console&)>& work);

}  // namespace platoon::launcher
