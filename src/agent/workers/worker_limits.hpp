#pragma once

// Fits the limits of the launcher's shell to what this host allows its workers.

#include <vector>

#include "base/problem.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

struct WorkerLimits {
  ProcessLimits limits;
  std::vector<Problem> warnings;  // of what the user has chosen and cannot have here
};

// A limit that the user has chosen holds as it is. Any other only raises this host's: a login
// node's tight limits are not meant for the hosts that compute.
WorkerLimits fit_limits(const link::ShellLimits& shell);

}  // namespace platoon::agent
