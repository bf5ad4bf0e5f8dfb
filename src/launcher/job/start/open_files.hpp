#pragma once

// Checks before a job starts that the launcher and its agents may open the files that it takes.
// Running out later would show only as connections that fail.

#include <cstdint>
#include <optional>

#include "base/problem.hpp"

namespace platoon::launcher {

// For this process. `workers` is 0 while the hosts have yet to say.
std::optional<Problem> check_launcher_files(std::int64_t hosts, std::int64_t workers);
// Whether this process can also hold every worker's two logs open.
bool has_files_for_logs(std::int64_t hosts, std::int64_t workers);

// `limit` is the agent's. `has_sockets`: the framework takes a socket or a port for each worker.
std::optional<Problem> check_agent_files(std::int64_t limit, std::int64_t workers,
                                         bool has_sockets);

}  // namespace platoon::launcher
