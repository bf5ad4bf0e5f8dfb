#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/options.hpp"

namespace platoon::config {

// Whether `typed`, with its dashes, is another program's option for something that `known` covers.
bool is_foreign_option(std::string_view typed, std::span<const Option> known);

// Throws the Error for an option that is not among `known`. It says what was probably meant, or
// else `advice`.
[[noreturn]] void reject_option(std::string_view typed, std::span<const Option> known,
                                std::string_view advice);

// Throws the Error for a first argument of `platoon` that is not a command. Looks for experiments
// in the working folder.
[[noreturn]] void reject_command(const std::string& typed);

}  // namespace platoon::config
