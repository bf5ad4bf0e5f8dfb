#pragma once

#include <string>

#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

struct Request {
  enum class Action { run, dry_run, dry_run_json, help, version };

  Action action = Action::run;
  Plan plan;  // empty for help and version
};

// Throws Error.
Request load(const Context& context, const Warn& warn);

// `host` as it stands once the value of PLATOON_DEVICES in its login environment is known.
// Throws Error.
Host with_login_devices(Host host, const std::string& value);

}  // namespace platoon::config
