#pragma once

// Sorts a command's arguments by option, with Boost.Program_options. It checks their form only;
// whoever uses an option checks its value.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/options.hpp"
#include "config/words.hpp"

namespace platoon::config {

struct CommandLine {
  // By long name: each value in order, with lists split. A switch has "yes" or "no".
  std::map<std::string_view, std::vector<Word>> flags;
  std::vector<std::string> operands;
  std::optional<std::vector<std::string>> after_dashes;  // none without --

  // The first argument that reads as an option and is not one. Reading stops there.
  std::string unknown_option;
  // The last word that continued a list, as `lstm` does in `-H a lstm`. The user may have meant it
  // as the experiment.
  std::optional<Word> end_of_list;

  bool has(std::string_view name) const { return flags.contains(name); }
  const std::vector<Word>& values(std::string_view name) const;
};

// Throws Error.
CommandLine parse_command_line(const std::vector<std::string>& arguments,
                               OptionTable known = options());

}  // namespace platoon::config
