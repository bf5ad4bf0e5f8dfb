#pragma once

// Times as the records have them.

#include <chrono>
#include <optional>
#include <string>

namespace platoon::launcher {

std::string utc_text(std::chrono::microseconds since_1970);
std::string utc_now();
// The reverse of `utc_text`. Nothing if `text` has another form, or is not of 1970 to 2261.
std::optional<std::chrono::microseconds> parse_utc(const std::string& text);

}  // namespace platoon::launcher
