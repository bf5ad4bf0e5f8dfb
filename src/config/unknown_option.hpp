#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/options.hpp"

namespace platoon::config {

// Without the dashes before it, and with - for _.
std::string bare_name(std::string_view flag);

// Whether `typed`, with its dashes, is another program's option for something that `known` covers.
bool is_foreign_option(std::string_view typed, std::span<const Option> known);

// Throws the Error for an option that is not among `known`. It says what was probably meant, or
// else `advice`.
[[noreturn]] void reject_option(std::string_view typed, std::span<const Option> known,
                                std::string_view advice);

}  // namespace platoon::config
