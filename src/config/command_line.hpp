#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/options.hpp"
#include "config/words.hpp"

namespace platoon::config {

// The arguments, sorted by the option that they belong to.
struct CommandLine {
  // By long name: each value in order, with lists split. A switch has "yes" or "no".
  std::map<std::string_view, std::vector<Word>> flags;
  std::vector<std::string> operands;
  std::optional<std::vector<std::string>> after_dashes;  // none without --

  // The first argument that reads as an option and is not one. Reading stops there.
  std::string unknown_option;
  // The end of a list of several arguments, which may have been meant as the experiment.
  std::optional<Word> end_of_list;

  bool has(std::string_view name) const { return flags.contains(name); }
  const std::vector<Word>& values(std::string_view name) const;
};

// Throws Error.
CommandLine parse_command_line(const std::vector<std::string>& arguments,
                               std::span<const Option> known = options());

}  // namespace platoon::config
