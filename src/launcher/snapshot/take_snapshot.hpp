#pragma once

// Finds a job's project, and stores a snapshot of it on the launcher's host.

#include <string>

#include "base/environment.hpp"
#include "config/plan.hpp"
#include "link/snapshot.hpp"

namespace platoon::launcher {

// The folder of this host that has the workers' code: their own, or with --sync the one in which
// the command was given, `working_folder`. It need not exist.
std::string code_folder(const config::Plan& plan, const Environment& environment,
                        const std::string& working_folder);

// `folder` is the job's `code_folder`. Throws config::Error or std::system_error.
link::ProjectSnapshot take_snapshot(const config::Plan& plan, const Environment& environment,
                                    const std::string& folder);

// The file of a snapshot that was taken earlier. Throws config::Error if it has gone.
std::string stored_snapshot(const link::ProjectSnapshot& snapshot, const Environment& environment);

}  // namespace platoon::launcher
