#include "config/help/screens.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"

namespace platoon::config {
namespace {

constexpr std::size_t kWidth = 80;

// `start` and then the words of `text`, on as many lines as they need, each indented to match.
std::string wrap(const std::string& start, std::string_view text) {
  std::string lines;
  std::string line = start;
  for (const std::string& word : split(text, ' ')) {
    if (line.size() + 1 + word.size() > kWidth) {
      lines += line + "\n";
      line.assign(start.size(), ' ');
    }
    line += " " + word;
  }
  return lines + line + "\n";
}

std::string opening(const Page& page) {
  std::string text = fmt::format("Examples:\n{}", page.examples);
  if (!page.usage.empty()) {
    text += fmt::format("\nUsage: {}\n", join(split(page.usage, '\n'), "\n       "));
  }
  return page.note.empty() ? text : text + "\n" + page.note;
}

std::string left_column(const Option& option) {
  return fmt::format("{:{}}{} {}", "", option.letter != 0 ? 2 : 6, flags_of(option),
                     option.placeholder);
}

std::string short_options(const Page& page) {
  std::vector<std::pair<std::string, std::string_view>> rows;
  std::vector<std::string> others;
  std::size_t width = 0;
  for (Option option : page.options) {
    option.scope = Option::Scope::once;  // the --no- forms are left to the full text
    if (page.common_options.empty() || std::ranges::count(page.common_options, option.name) > 0) {
      rows.emplace_back(left_column(option), option.help);
      width = std::max(width, rows.back().first.size() + 1);
    } else {
      others.push_back(fmt::format("--{}", option.name));
    }
  }
  std::string text = page.options_follow_dashes ? "\nOptions after --:\n" : "\n";
  for (const auto& [left, help] : rows) text += wrap(fmt::format("{:{}}", left, width), help);
  return others.empty() ? text : text + wrap("More:", join(others, " "));
}

std::string full_options(const Page& page) {
  std::string text = fmt::format("\nOptions:\n{}\n", wrap(" ", options_preface(page)));
  for (const Option& option : page.options) {
    const std::string left =
        fmt::format("{:31}{}", left_column(option), option.is_lasting() ? '*' : ' ');
    text += wrap(left, fmt::format("{}{}", option.help, choices_sentence(option)));
  }
  return text;
}

std::string section_text(const Section& section) {
  std::string text = fmt::format("\n{}:\n", section.title);
  for (const std::string& line : split(section.text, '\n')) {
    text += line.empty() ? "\n" : "  " + line + "\n";
  }
  text.pop_back();  // split gave an empty line after the text's last newline
  return text;
}

}  // namespace

std::string short_help(std::string_view name) {
  const Page& page = *find_page(name);
  std::string text = opening(page);
  if (!page.options.empty()) text += short_options(page);
  if (page.is_command && !page.sections.empty()) {
    text += fmt::format("Run `platoon help {}` for the full reference.\n", name);
  }
  return text;
}

std::string full_help(const Page& page) {
  std::string text = opening(page);
  if (!page.options.empty()) text += full_options(page);
  for (const Section& section : page.sections) text += section_text(section);
  return text;
}

std::string flags_of(const Option& option) {
  return fmt::format("{}--{}{}", option.letter != 0 ? fmt::format("-{}, ", option.letter) : "",
                     option.has_no_form() ? "[no-]" : "", option.name);
}

std::string options_preface(const Page& page) {
  std::string text = page.options_follow_dashes ? "These go after --. " : "";
  text += "Defaults are in parentheses.";
  if (std::ranges::any_of(page.options, &Option::is_lasting)) {
    text += " A variable or an rc file can set those marked *.";
  }
  return text;
}

std::string choices_sentence(const Option& option) {
  const std::string said = fmt::format("{} {}", option.placeholder, option.help);
  const auto is_said = [&](std::string_view choice) { return said.find(choice) != said.npos; };
  if (std::ranges::all_of(option.choices, is_said)) return "";
  return fmt::format(". Choices: {}", fmt::join(option.choices, ", "));
}

}  // namespace platoon::config
