#pragma once

// Parses the text of one rc file into sections and entries, with their line numbers.

#include <string>
#include <string_view>
#include <vector>

#include "config/context.hpp"

namespace platoon::config {

struct IniEntry {
  std::string key;
  std::string value;       // continuation lines are joined by \n
  std::vector<int> lines;  // the number in the file of each line of `value`
};

struct IniSection {
  std::string name;  // in lower case
  int line = 0;
  std::vector<IniEntry> entries;
};

// Whether `section` is [env] or [env HOST], whose keys keep their case and whose values are secret.
bool holds_variables(std::string_view section);

// The sections of a file as Python's configparser reads them, before interpolation. Repeated
// sections and keys are the caller's to refuse. `file` names the text in messages. Throws Error.
std::vector<IniSection> parse_ini(std::string_view text, const std::string& file, const Warn& warn);

}  // namespace platoon::config
