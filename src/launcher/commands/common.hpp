#pragma once

// What the commands share: reading their arguments, finding a job, printing, and turning an
// exception into a message and an exit code.

#include <functional>
#include <string>
#include <vector>

#include "config/planning/load.hpp"
#include "config/query.hpp"
#include "launcher/watch/job_search.hpp"

namespace platoon::launcher {

// The process's arguments, less its name. In `argv`, which every user can read through `ps`, it
// overwrites the values that -e gives. Processes that are forked later inherit that.
std::vector<std::string> take_arguments(int argc, char** argv);

std::string working_folder(const Environment& environment);

// Adds what `context` needs to know of this process, and loads it. Prints the warnings.
config::Invocation read_invocation(config::LaunchContext context);

// Returns the exit code of `command`. An exception becomes a message and its exit code.
int reporting_errors(const std::function<int()>& command);

// As reporting_errors, after reading `arguments`, the variables and the rc files into an
// Invocation.
int with_invocation(std::vector<std::string> arguments,
                    const std::function<int(const config::Invocation&)>& command);

// The job that `query` names. Prints a notice if a later job has the same name.
watch::KnownJob find_job(const config::Query& query);
// The same, as its place in `jobs`; see watch::place_of.
std::size_t locate_job(std::vector<watch::KnownJob>& jobs, const std::string& wanted);

// Throws config::Error if --rank names none of the ranks of the job's latest attempt.
void check_ranks(const watch::JobView& job, const config::Query& query);

// What a command that has followed `job` to its end exits with.
int exit_code_of(const watch::JobView& job);

// Writes to standard output. Returns kSuccess, or throws.
int print(const std::string& text);

// Writes a message to standard error, after "platoon: ".
void say(const std::string& text);

}  // namespace platoon::launcher
