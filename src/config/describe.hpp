#pragma once

// Prints a plan, with the source of each setting, for --dry-run and --dry-run --json.

#include <string>

#include "config/plan.hpp"

namespace platoon::config {

// Both end with a newline.
std::string describe_as_table(const Plan& plan);
std::string describe_as_json(const Plan& plan);

}  // namespace platoon::config
