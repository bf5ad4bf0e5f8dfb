#pragma once

#include <string>
#include <vector>

namespace platoon::launcher {

// Whether -h or --help stands before any --.
bool asks_for_help(const std::vector<std::string>& arguments);

// `platoon help`. Returns the exit code, or throws config::Error.
int help_command(const std::vector<std::string>& arguments);

}  // namespace platoon::launcher
