#pragma once

// The error for an unknown option, with advice for a typo or for an option of another launcher,
// such as torchrun's --nproc-per-node.

#include <string>
#include <string_view>

#include "config/options.hpp"

namespace platoon::config {

// `flag` without its leading dashes, and with - for _.
std::string bare_name(std::string_view flag);

// Whether `typed`, with its dashes, is another program's option for something that `known` covers.
bool is_foreign_option(std::string_view typed, OptionTable known);

// Throws the Error for an option that is not among `known`. It says what was probably meant, or
// else `advice`.
[[noreturn]] void reject_option(std::string_view typed, OptionTable known, std::string_view advice);

}  // namespace platoon::config
