#pragma once

#include <string>
#include <vector>

namespace platoon::launcher {

// `platoon bench`. Returns the exit code, or throws config::Error.
int bench_command(const std::vector<std::string>& arguments);

}  // namespace platoon::launcher
