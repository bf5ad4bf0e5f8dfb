#pragma once

#include <optional>
#include <vector>

#include "launcher/watch/job_view.hpp"

namespace platoon::launcher::watch {

// Gives each worker its state, its reading and the age of its logs, and marks the stragglers.
// `readings` is empty if no job process was there to take them.
void observe(JobView& job, const std::optional<Readings>& readings);

}  // namespace platoon::launcher::watch
