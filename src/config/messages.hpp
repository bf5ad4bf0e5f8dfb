#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace platoon::config {

// `text` with its control characters written as \xNN.
std::string printable(std::string_view text);

// Input as a message shows it: in quotes, cut short, and with every byte outside printable ASCII
// as \xNN, since a look-alike or invisible character may be the very mistake.
std::string quote(std::string_view text);

// Lines with the cells of `rows` in columns.
std::string align(const std::vector<std::vector<std::string>>& rows);

// The entry of `known` that `typed` is a plausible slip for, or nothing.
std::string nearest(std::string_view typed, const std::vector<std::string>& known);

// A sentence's end that points out bytes outside ASCII in `text`, or nothing if it has none.
std::string_view non_ascii_note(std::string_view text);

}  // namespace platoon::config
