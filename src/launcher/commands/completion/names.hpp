#pragma once

#include <map>
#include <string>

// The names on this host that completion offers. What cannot be read is left out.
namespace platoon::launcher {

// Each word, with what it means or with nothing.
using Candidates = std::map<std::string, std::string>;

// Those in the working folder.
Candidates experiments();

// The user's own, by name and by id.
Candidates jobs();
Candidates running_jobs();

Candidates network_interfaces();

// Those of the user's and the system's SSH configuration, less the patterns.
Candidates ssh_aliases();

}  // namespace platoon::launcher
