#pragma once

#include "base/fd.hpp"
#include "config/plan.hpp"

namespace platoon::launcher {

// The whole life of the job process. Returns the launcher's exit code.
int run_job(const config::Plan& plan, Fd front_end);

}  // namespace platoon::launcher
