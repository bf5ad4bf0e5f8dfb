#pragma once

// The error for an unknown command, with a guess at the one that was meant.

#include <string>

namespace platoon::config {

// Throws the Error for a first argument of `platoon` that is not a command. Looks for experiments
// in the working folder.
[[noreturn]] void reject_command(const std::string& typed);

}  // namespace platoon::config
