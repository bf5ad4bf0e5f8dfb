#pragma once

// The launching command's part in snapshots: taking one, or finding that of an earlier launch.

#include "launcher/queue/launch.hpp"

namespace platoon::launcher {

// Fills in the job's and the submission's `code`. The job must have its id. Throws config::Error.
void choose_code(Launch& launch, bool is_repeated);

}  // namespace platoon::launcher
