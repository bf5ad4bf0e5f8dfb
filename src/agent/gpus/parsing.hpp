#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace platoon::agent {

// The whole number that `text` starts with, as in "81920 MiB"; 0 for "[N/A]" and the like.
std::int64_t leading_number(std::string_view text);
// With or without 0x; 0 if it is no number.
int hex_number(std::string_view text);

std::vector<std::string> words_of(std::string_view text);

}  // namespace platoon::agent
