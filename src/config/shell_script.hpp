#pragma once

// Reads a shell script without running it. That is good enough for advice, and for nothing else.

#include <string>
#include <vector>

namespace platoon::config {

// The words of the simple commands that run whatever the script's tests find, in order and
// unexpanded. In doubt, a command is left out.
std::vector<std::vector<std::string>> unconditional_commands(const std::string& script);

}  // namespace platoon::config
