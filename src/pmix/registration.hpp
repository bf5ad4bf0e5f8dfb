#pragma once

// Starts libpmix's server, and registers the job and its ranks with it.

#include <pmix_server.h>

#include <vector>

#include "link/pmix_protocol.hpp"

namespace platoon::pmix {

// Returns the variables by which each of this host's ranks finds the server, by local rank. Throws
// std::runtime_error.
std::vector<Environment> start_server(const link::pmix_protocol::PmixJob& job,
                                      pmix_server_module_t& callbacks);

}  // namespace platoon::pmix
