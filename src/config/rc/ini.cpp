#include "config/rc/ini.hpp"

#include <fmt/core.h>
#include <ini.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/words.hpp"

// inih reads the `key = value` lines, but is not given the whole file, because an rc file must mean
// what it means to configparser. Whatever its run-time settings, Debian's inih 55:
//
//   - ends a header at the first ], as in [env n[01-16]], and cuts it at 49 bytes;
//   - takes the second of two keys with the same indent for a continuation line;
//   - keeps a ; comment on a continuation line, and drops the empty lines of a value;
//   - reports neither a section without keys nor the line number of a key.
//
// The settings could lift its limit on the length of a line, but they are Debian's own addition.
namespace platoon::config {
namespace {

constexpr std::size_t kInihLineBytes = INI_MAX_LINE - 8;  // with room for the end of the line
constexpr std::size_t kNotFound = std::string_view::npos;

std::string_view without_comment(std::string_view line) {
  line = trim(line);
  if (line.starts_with('#') || line.starts_with(';')) return {};
  for (std::size_t at = line.find(';'); at != kNotFound; at = line.find(';', at + 1)) {
    if (trim(line.substr(at - 1, 1)).empty()) return trim(line.substr(0, at));
  }
  return line;
}

std::string parse_header(const Word& line, const Warn& warn) {
  const std::string_view text = line.text;
  const std::size_t close = text.rfind(']');
  if (close == kNotFound || close == 1) reject(line, "is not a section header like [platoon]");
  const std::string_view after = trim(text.substr(close + 1));
  if (!after.empty() && !after.starts_with('#') && !after.starts_with(';')) {
    warn(fmt::format("{}: the text after {} is ignored; put it on a line of its own", line.source,
                     quote(text.substr(0, close + 1))));
  }
  return to_lower(trim(text.substr(1, close - 1)));
}

IniEntry parse_entry(const Word& line, int number, bool is_variable) {
  const auto store = [](void* entry, const char* /*section*/, const char* key, const char* value) {
    *static_cast<IniEntry*>(entry) = {key, value};
    return 1;
  };
  // inih gets as much of the line as fits its buffer. The bar keeps it from trimming at the cut.
  const std::string start = line.text.substr(0, kInihLineBytes);
  IniEntry entry;
  if (ini_parse_string((start + "|").c_str(), store, &entry) < 0) throw std::bad_alloc();
  if (entry.key.empty()) {
    const std::size_t key_bytes = line.text.find_first_of("=:");
    const std::string problem =
        key_bytes != kNotFound && key_bytes >= kInihLineBytes
            ? fmt::format("has a key of {} bytes or more, which is the limit", kInihLineBytes)
            : "is not 'key = value'; if it continues the value above, indent it further";
    throw Error(fmt::format("{}: {} {}", line.source, is_variable ? "this line" : quote(line.text),
                            problem));
  }
  entry.value.pop_back();
  entry.value.append(line.text, start.size());
  return {is_variable ? entry.key : to_lower(entry.key), entry.value, {number}};
}

}  // namespace

bool holds_variables(std::string_view section) {
  return section == "env" || section.starts_with("env ") || section.starts_with("env\t");
}

std::vector<IniSection> parse_ini(std::string_view text, const std::string& file,
                                  const Warn& warn) {
  std::vector<IniSection> sections;
  std::size_t key_indent = kNotFound;  // until the section has a key that a line could continue
  int empty_lines = 0;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = take_line(text);
    const std::string_view content = without_comment(whole);
    if (trim(whole).empty()) ++empty_lines;
    if (content.empty()) continue;

    const Word line{std::string(content), fmt::format("{}:{}", file, number)};
    const auto indent = static_cast<std::size_t>(content.data() - whole.data());
    if (indent > key_indent) {
      IniEntry& entry = sections.back().entries.back();
      entry.value.append(empty_lines + 1, '\n').append(content);
      entry.lines.insert(entry.lines.end(), empty_lines + 1, number);
    } else if (content.starts_with('[')) {
      sections.push_back({parse_header(line, warn), number});
      key_indent = kNotFound;
    } else if (sections.empty()) {
      // The value may be a secret, so the message has the key alone.
      reject({std::string(trim(content.substr(0, content.find_first_of("=:")))), line.source},
             "comes before any section; put [platoon] above it, or # before a comment");
    } else {
      IniSection& section = sections.back();
      section.entries.push_back(parse_entry(line, number, holds_variables(section.name)));
      key_indent = indent;
    }
    empty_lines = 0;
  }
  return sections;
}

}  // namespace platoon::config
