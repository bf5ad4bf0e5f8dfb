#pragma once

// Keeps the values of variables, which may be secret, out of what is stored for `platoon rerun`,
// and brings them back for it.

#include "launcher/queue/submission.hpp"

namespace platoon::launcher {

// Removes the [env] sections of the rc files.
void drop_env_sections(Submission& submission);
// Keeps only the names of -e.
void drop_env_values(Submission& submission);

// Takes those sections from the files as they are now, and those values from `environment`. Returns
// the names of the latter. Throws config::Error if one is unset.
std::vector<std::string> restore_env(Submission& submission, const Environment& environment);

}  // namespace platoon::launcher
