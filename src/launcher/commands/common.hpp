#pragma once

// What the commands share: reading their arguments, finding a job, printing, and turning an
// exception into a message and an exit code.

#include <functional>
#include <string>
#include <vector>

#include "config/planning/load.hpp"
#include "config/query.hpp"
#include "launcher/watch/known_job.hpp"

namespace platoon::launcher {

// Returns the exit code of `command`. An exception becomes a message and its exit code.
int reporting_errors(const std::function<int()>& command);

// The same, for a command that needs `arguments` and every other layer read.
int with_invocation(std::vector<std::string> arguments,
                    const std::function<int(const config::Invocation&)>& command);

// The job that `query` names. Says so if that passes over a later one of the name.
watch::KnownJob find_job(const config::Query& query);

// To standard output. Returns the exit code for success, or throws.
int print(const std::string& text);

// Platoon's own words, to standard error.
void say(const std::string& text);

}  // namespace platoon::launcher
