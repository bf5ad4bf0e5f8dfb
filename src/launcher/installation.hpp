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

// The same for a host with that processor. The tarball and the wheels have a folder of such
// programs for each processor but their own.
std::string helper_path(const std::string& name, const std::string& machine);

}  // namespace platoon::launcher
