#pragma once

// Finds the files that make up a job's code on this host, so that the launcher can tell whether all
// hosts would run the same. Data and results may rightly differ between hosts, and are left out.

#include "base/process.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

// They are the program if it lies in the workers' folder, the scripts and configuration files that
// its arguments name, and the modules that Python scripts import from beside them.
link::CodeDigests digest_code(const SpawnRequest& worker);

}  // namespace platoon::agent
