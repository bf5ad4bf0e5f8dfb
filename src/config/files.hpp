#pragma once

#include <string>
#include <string_view>

#include "config/context.hpp"
#include "config/words.hpp"

namespace platoon::config {

// Whether `path` is ~ or starts with ~/. Throws Error for ~user.
bool starts_at_home(const Word& path);

// The absolute path on this host that `path` names. Throws Error.
std::string local_path(const Word& path, const Context& context);

// A text file, with each line ended by \n alone. Throws Error.
std::string read_text(const Word& path, const Context& context);

// Removes the first line from `text` and returns it, without its end.
std::string_view take_line(std::string_view& text);

}  // namespace platoon::config
