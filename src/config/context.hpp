#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/environment.hpp"

namespace platoon::config {

// Where the launcher was started. Loading reads nothing else of the process, only files.
struct Context {
  std::vector<std::string> arguments;  // without the command's own name
  Environment environment;
  std::string working_folder;
  std::string host_name;
  int pid = 0;
};

// The launcher's variable `name`; empty if it is unset.
inline std::string variable(const Context& context, const std::string& name) {
  return value_of(context.environment, name);
}

// Takes a warning, without "platoon: ". Called as they are found, so an error loses none.
using Warn = std::function<void(const std::string&)>;

}  // namespace platoon::config
