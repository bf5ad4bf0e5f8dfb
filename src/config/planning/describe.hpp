#pragma once

// Prints a plan, with the source of each setting, for --dry-run and --dry-run --json.

#include <string>

#include "config/plan.hpp"
#include "config/sweep/sweep.hpp"

namespace platoon::config {

// Both end with a newline. The table has the first runs of a sweep, and the JSON all.
std::string describe_as_table(const Plan& plan, const Sweep& sweep = {});
std::string describe_as_json(const Plan& plan, const Sweep& sweep = {});

}  // namespace platoon::config
