#pragma once

// Whether this host can run a shipped environment, and which of its libraries the host needs.

#include <string>

#include "link/files/protocol.hpp"

namespace platoon::agent {

// Throws ProblemError.
void check_platform(const link::Platform& platform);

// Returns a folder beside `root` with a link to each library that the loader would miss; empty if
// there is none. Hosts that share the environment may lack different ones, and so get different
// folders.
std::string link_libraries(const link::Platform& platform, const std::string& root);

}  // namespace platoon::agent
