#pragma once

// Reads the limits of the shell that started the launcher, for the workers of other hosts.

#include "link/requests.hpp"

namespace platoon::launcher {

// Read at the first call, since the shell may be gone by the time a host connects again.
const link::ShellLimits& shell_limits();

}  // namespace platoon::launcher
