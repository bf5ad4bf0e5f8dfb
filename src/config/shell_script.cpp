#include "config/shell_script.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/words.hpp"

namespace platoon::config {
namespace {

using ShellCommand = std::vector<std::string>;

// Without comments, with continued lines joined, and only as far as the first here-document.
std::vector<std::string> logical_lines(const std::string& script) {
  std::vector<std::string> lines;
  std::string line;
  for (const std::string& part : nonblank_lines(script)) {
    if (part.starts_with('#')) continue;
    if (part.find("<<") != std::string::npos) break;
    line += part.substr(0, part.find(" #"));
    if (line.ends_with('\\')) {
      line.back() = ' ';
    } else {
      lines.push_back(std::exchange(line, ""));
    }
  }
  return lines;
}

std::vector<ShellCommand> commands_of_line(std::string line) {
  std::ranges::replace(line, '&', ';');
  std::ranges::replace(line, '|', ';');
  std::vector<ShellCommand> commands;
  try {
    for (const std::string& text : split(line, ';')) {
      ShellCommand words = split_arguments({text});
      if (!words.empty()) commands.push_back(std::move(words));
    }
  } catch (const Error&) {
    // A cut fell between quotes, so the rest of the line cannot be told from their text.
  }
  return commands;
}

// 1 if the command opens a condition or a function, and -1 if it closes one.
int change_of_depth(const ShellCommand& words) {
  const std::string& first = words.front();
  if (first == "fi" || first == "esac" || first == "}") return -1;
  const auto opens = [](const std::string& word) {
    return word == "if" || word == "case" || word == "{" || word.ends_with("(){");
  };
  return std::ranges::any_of(words, opens) ? 1 : 0;
}

}  // namespace

std::vector<ShellCommand> unconditional_commands(const std::string& script) {
  std::vector<ShellCommand> found;
  int depth = 0;
  for (const std::string& line : logical_lines(script)) {
    const bool is_test = line.starts_with('[') || line.starts_with("test ");
    for (ShellCommand& words : commands_of_line(line)) {
      depth = std::max(0, depth + change_of_depth(words));
      if (depth == 0 && !is_test) {
        found.push_back(std::move(words));
      } else if (std::ranges::count(words, "exec") > 0) {
        return found;
      }
    }
  }
  return found;
}

}  // namespace platoon::config
