#pragma once

// The launching command's part in snapshots: taking one, and telling where a sweep's files are.

#include <string>

#include "launcher/queue/launch.hpp"

namespace platoon::launcher {

// Fills in the job's and the submission's `code`. The job must have its id. Throws config::Error.
void choose_code(Launch& launch, bool is_repeated);

// Says which runs of the sweep with this log folder have left files in their private copies.
void name_files_of_runs(const std::string& sweep_folder);

}  // namespace platoon::launcher
