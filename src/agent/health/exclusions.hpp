#pragma once

// Why jobs leave this host out, as the names of listening abstract sockets. As with claims, every
// user can list them, they end with their agent, and their form never changes:
//
//   platoon-x1/USER/JOB/NONCE/PART/TEXT
//
// USER is a user id. A name is short, so a reason comes in parts, which are numbered from 0 to 9.

#include <string>
#include <vector>

#include "base/fd.hpp"
#include "link/health.hpp"

namespace platoon::agent {

// The reason shows while the sockets are open. Throws std::system_error.
std::vector<Fd> publish_exclusion(const std::string& job, std::string reason);

std::vector<link::Exclusion> list_exclusions();

}  // namespace platoon::agent
