#pragma once

// Lists the experiments, jobs, interfaces and SSH hosts that completion offers. A source that
// cannot be read is skipped.

#include <map>
#include <string>

namespace platoon::launcher {

// Maps each word to its description, which may be empty.
using Candidates = std::map<std::string, std::string>;

// The experiments in the working folder.
Candidates experiments();

// The user's jobs, by name and by id.
Candidates jobs();
Candidates running_jobs();

Candidates network_interfaces();

// The Host names in the user's and the system's SSH configuration, without the patterns.
Candidates ssh_aliases();

}  // namespace platoon::launcher
