#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/job/roster.hpp"

namespace platoon::launcher {

// What the evidence says of why `rank` failed, and what to do. `output` is the end of its own.
std::vector<std::string> hints_for(const Roster& roster, int rank, std::string_view output);

}  // namespace platoon::launcher
