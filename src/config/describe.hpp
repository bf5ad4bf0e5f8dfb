#pragma once

#include <string>

#include "config/plan.hpp"

namespace platoon::config {

// The output of --dry-run, and of --dry-run --json. Both end with a newline.
std::string describe_as_table(const Plan& plan);
std::string describe_as_json(const Plan& plan);

}  // namespace platoon::config
