#pragma once

// The hints in a failure report, for common causes such as a lack of memory or a missing module.

#include <string>
#include <string_view>
#include <vector>

#include "launcher/job/roster.hpp"

namespace platoon::launcher {

// Why `process` probably failed, and what to do. `output` is the end of its output.
std::vector<std::string> hints_for(const Roster& roster, const Roster::Process& process,
                                   std::string_view output);

}  // namespace platoon::launcher
