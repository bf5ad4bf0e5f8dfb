#pragma once

// Makes the one file of `platoon report`. All that comes from a job is in the page as JSON, and
// page/*.js shows it as text.

#include <string>

#include "config/json.hpp"

namespace platoon::launcher::report {

std::string page_of(const config::Json& data);

}  // namespace platoon::launcher::report
