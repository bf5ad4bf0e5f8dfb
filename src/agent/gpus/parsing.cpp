#include "agent/gpus/parsing.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace platoon::agent {

std::int64_t leading_number(std::string_view text) {
  text = trim(text);
  return parse_number<std::int64_t>(text.substr(0, text.find_first_not_of("0123456789")))
      .value_or(0);
}

int hex_number(std::string_view text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, 16);
  return number;
}

std::vector<std::string> words_of(std::string_view text) {
  std::string lines(text);
  std::ranges::replace_if(
      lines, [](char c) { return c == ' ' || c == '\t'; }, '\n');
  return nonblank_lines(lines);
}

}  // namespace platoon::agent
