#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/children.hpp"

namespace platoon::agent {

// Runs of a program that may hang, as one that asks a driver can.
struct ToolRuns {
  std::string path;
  std::vector<std::vector<std::string>> runs;  // the arguments of each
  Environment environment;
  Clock::duration patience;
};

struct ToolAnswer : ToolResult {
  std::string failure;  // what to tell the user, unless it exited with 0
  bool is_hung = false;
};
using ToolAnswers = std::vector<ToolAnswer>;

// The answers come in the order of the runs. One that hangs is killed. May call back at once.
void run_together(EventLoop& loop, Children& children, const ToolRuns& tool,
                  std::function<void(const ToolAnswers&)> on_done);

}  // namespace platoon::agent
