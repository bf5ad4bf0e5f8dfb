#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/job/roster.hpp"

namespace platoon::launcher {

// What the evidence says of why `process` failed, and what to do. `output` is the end of its own.
std::vector<std::string> hints_for(const Roster& roster, const Roster::Process& process,
                                   std::string_view output);

}  // namespace platoon::launcher
