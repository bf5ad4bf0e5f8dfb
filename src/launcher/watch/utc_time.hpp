#pragma once

// Times as the records have them.

#include <chrono>
#include <string>

namespace platoon::launcher {

std::string utc_text(std::chrono::microseconds since_1970);
std::string utc_now();

}  // namespace platoon::launcher
