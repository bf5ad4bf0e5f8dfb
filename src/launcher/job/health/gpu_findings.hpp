#pragma once

// Judges the GPUs of one host's workers, from what the host lists and what its driver has logged.
// A finding's severity says what follows: an error makes the host unfit, a warning makes it
// suspect, and a note only helps to explain a failure.

#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/devices/placement.hpp"
#include "link/health.hpp"

namespace platoon::launcher {

// What the listing shows to be wrong. `placed_on` is the listing from which `placement` was made.
std::vector<Problem> listed_faults(const Placement& placement, const link::Inventory& placed_on,
                                   const link::Inventory& now);

// The Xids that point to the hardware are warnings, and those that point to the program are notes.
std::vector<Problem> logged_faults(const Placement& placement, const std::vector<link::Xid>& xids);

// A warning for each GPU on which memory has been taken since `before` by a process that is gone,
// cannot be seen, or is one of the attempt's `survivors`.
std::vector<Problem> held_memory(const Placement& placement, const link::Inventory& before,
                                 const link::Inventory& now, const std::vector<int>& survivors);

// The errors and warnings as one problem of the worst severity; nothing if there are none.
std::optional<Problem> verdict_of(std::vector<Problem> findings);

// What the user's command says of a host, if it has failed.
std::optional<Problem> health_check_fault(const link::HealthCheckEnded& ended);

// The variables that all of a host's workers have alike, such as the mask of their GPUs.
Environment shared_variables(const Placement& placement);

}  // namespace platoon::launcher
