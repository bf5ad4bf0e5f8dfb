#pragma once

#include <string>
#include <vector>

namespace platoon::launcher {

// `platoon doctor`. Returns the exit code.
int doctor_command(std::vector<std::string> arguments);

}  // namespace platoon::launcher
