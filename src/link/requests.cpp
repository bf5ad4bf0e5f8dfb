#include "link/requests.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace platoon::link {

std::string python_script_of(const WorkerCommand& command) {
  if (!split(command.program, '/').back().starts_with("python")) return "";
  const auto script =
      std::ranges::find_if(command.arguments, [](const auto& word) { return word != "-u"; });
  const bool is_script = script != command.arguments.end() && script->ends_with(".py") &&
                         !script->starts_with('-') && !script->starts_with('/');
  return is_script ? *script : "";
}

}  // namespace platoon::link
