#pragma once

// Runs a job: connects to its hosts, starts and restarts its workers, and reports how it ended.

#include "base/fd.hpp"
#include "config/plan.hpp"

namespace platoon::launcher {

// The main function of the job process. Returns the launcher's exit code.
int run_job(const config::Plan& plan, Fd front_end);

}  // namespace platoon::launcher
