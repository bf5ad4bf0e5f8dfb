#pragma once

// Recognises the variables that name a host's hardware, which must not travel to another host.

#include <string>

namespace platoon::launcher {

bool names_hardware(const std::string& variable);

}  // namespace platoon::launcher
