#pragma once

// Helpers for error messages and tables: showing the user's input safely, and guessing what a typo
// meant.

#include <string>
#include <string_view>
#include <vector>

namespace platoon::config {

// `text` with its control characters written as \xNN.
std::string printable(std::string_view text);

// Input as a message shows it: in quotes, cut short, and with every byte outside printable ASCII
// as \xNN, since a look-alike or invisible character may be the very mistake.
std::string quote(std::string_view text);

// `word` as it is typed in a shell.
std::string shell_word(const std::string& word);

// Lines with the cells of `rows` in columns.
std::string align(const std::vector<std::vector<std::string>>& rows);

// The entry of `known` that `typed` is probably a typo of; empty if there is none.
std::string nearest(std::string_view typed, const std::vector<std::string>& known);

bool is_utf8(const std::string& text);

// A clause for the end of a message, which points out that `text` is not ASCII; empty if it is.
std::string_view non_ascii_note(std::string_view text);

}  // namespace platoon::config
