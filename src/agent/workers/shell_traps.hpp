#pragma once

// Tells whether a shell has a trap on a signal. What the kernel shows is not always enough: a shell
// catches SIGINT while it runs a command, and bash catches every fatal signal once it has a trap on
// EXIT. In those cases the text of the shell's script decides.

#include "agent/processes/process_tree.hpp"

namespace platoon::agent {

// `signal` is SIGINT, SIGTERM, SIGUSR1 or SIGUSR2. Where the text decides, this misses a trap that
// a subshell or a sourced file sets.
bool has_trap(const ProcessNode& shell, int signal);

}  // namespace platoon::agent
