#pragma once

// The entry to src/config for a launch: reads the arguments, variables, rc files and scheduler's
// allocation, and returns the plan.

#include <string>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/sweep/sweep.hpp"

namespace platoon::config {

struct Invocation {
  enum class Action { run, dry_run, dry_run_json, help, version };

  Action action = Action::run;
  Plan plan;    // empty for help and version
  Sweep sweep;  // empty unless the launch is a sweep, and is not repeated
};

// Throws Error.
Invocation load(const LaunchContext& context, const Warn& warn);

// `host`, with its devices updated from `value`, which is that of PLATOON_DEVICES in its login
// environment. Throws Error.
Host with_login_devices(Host host, const std::string& value);

}  // namespace platoon::config
