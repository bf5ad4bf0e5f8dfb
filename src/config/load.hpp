#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/plan.hpp"

namespace platoon::config {

// Where the launcher was started. Loading reads nothing else of the process, only files.
struct Context {
  std::vector<std::string> arguments;  // without the command's own name
  Variables environment;
  std::string working_folder;
  std::string host_name;
  int pid = 0;
};

struct Request {
  enum class Action { run, dry_run, dry_run_json, help, version };

  Action action = Action::run;
  Plan plan;  // empty for help and version
};

// Takes a warning, without "platoon: ". Called as they are found, so an error loses none.
using Warn = std::function<void(const std::string&)>;

// Throws Error.
Request load(const Context& context, const Warn& warn);

// `host` as it stands once the value of PLATOON_DEVICES in its login environment is known.
// Throws Error.
Host with_login_devices(Host host, const std::string& value);

}  // namespace platoon::config
