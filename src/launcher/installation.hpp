#pragma once

// The version of this installation, and the paths of its programs.

#include <string>

namespace platoon::launcher {

std::string version();

// The full path of the running program.
std::string own_path();

// The full path of one of Platoon's own programs. It is found from the running one, so the prefix
// can be moved.
std::string helper_path(const std::string& name);

}  // namespace platoon::launcher
