#pragma once

// Sorts the arguments of `platoon torchrun` as Python's argparse does for torchrun: an option has
// two spellings and may be abbreviated, and all that follows the script is the script's.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/command_line.hpp"
#include "config/context.hpp"

namespace platoon::config {

struct TorchrunLine {
  std::map<std::string_view, Word> values;  // of torchrun's options, by name; a switch has "1"
  CommandLine platoon;                      // Platoon's own options
  std::vector<std::string> script;          // and its arguments; empty if there is none

  // Null if the option is not given.
  const Word* find(std::string_view name) const {
    return values.contains(name) ? &values.at(name) : nullptr;
  }
  // Null too if its value is empty, which torchrun takes for none.
  const Word* find_text(std::string_view name) const {
    return values.contains(name) && !values.at(name).text.empty() ? find(name) : nullptr;
  }
  // Throws Error.
  bool is_on(std::string_view name) const;
};

// Checks the form only. Throws Error.
TorchrunLine parse_torchrun_line(const std::vector<std::string>& arguments);

// Gives each option that the line lacks the value of its PET_ variable.
void add_pet_variables(TorchrunLine& line, const LaunchContext& context);

// Whether `platoon torchrun` reads the variable `name` for an option.
bool is_torchrun_variable(const std::string& name);

// The variable in which the wheel's command names its own interpreter.
inline constexpr const char* kOwnPythonVariable = "_PLATOON_PYTHON";

// A whole number from `least` to `most`, as Python's `int` reads it. Throws Error.
int parse_whole(const Word& word, int least, int most);

}  // namespace platoon::config
