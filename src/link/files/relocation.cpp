#include "link/files/relocation.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.hpp"

namespace platoon::link {
namespace {

// conda builds a package under a prefix of this length, and pads a shorter one with NULs.
constexpr std::size_t kCondaPrefixBytes = 255;

using Replacements = std::map<std::string, std::string>;

bool is_part_of_name(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.';
}

// /env is not in /usr/bin/env or /environment, but it is in -L/env/lib.
bool begins_path(std::string_view text, std::size_t at, std::size_t size) {
  const std::string_view before = text.substr(0, at);
  const bool is_start = at == 0 || !is_part_of_name(before.back()) || before.ends_with("-I") ||
                        before.ends_with("-L");
  return is_start && (at + size == text.size() || !is_part_of_name(text[at + size]));
}

// By their places, with the longest where several begin at one.
std::map<std::size_t, Replacements::const_iterator> find_folders(std::string_view text,
                                                                 const Replacements& replacements) {
  std::map<std::size_t, Replacements::const_iterator> found;
  for (auto one = replacements.begin(); one != replacements.end(); ++one) {
    for (std::size_t at = 0; (at = text.find(one->first, at)) != text.npos; ++at) {
      if (begins_path(text, at, one->first.size())) found[at] = one;
    }
  }
  return found;
}

std::string replace_in_text(std::string_view text, const Replacements& replacements) {
  std::string result;
  std::size_t done = 0;
  for (const auto& [at, one] : find_folders(text, replacements)) {
    if (at < done) continue;
    result.append(text.substr(done, at - done)).append(one->second);
    done = at + one->first.size();
  }
  return result.append(text.substr(done));
}

std::string replace_in_binary(std::string_view bytes, const Replacements& replacements) {
  std::string result(bytes);
  std::size_t done = 0;
  for (const auto& [at, one] : find_folders(bytes, replacements)) {
    const std::size_t end = bytes.find('\0', at);
    if (at < done || end == bytes.npos) continue;
    done = end;
    const std::size_t padding =
        std::min(bytes.find_first_not_of('\0', end), bytes.size()) - end - 1;
    const std::string text = replace_in_text(bytes.substr(at, end - at), replacements);
    if (one->first.size() + padding < kCondaPrefixBytes || text.size() > end - at + padding)
      continue;
    std::fill_n(&result[at], end - at, '\0');
    std::ranges::copy(text, &result[at]);
  }
  return result;
}

// Its interpreter may be the system's, whose folder no other file's mention of means the copy.
std::string replace_home(std::string_view text, const std::string& root) {
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) {
    const std::size_t equals = line.find('=');
    if (equals == std::string::npos || trim(line.substr(0, equals)) != "home") continue;
    const std::string home(trim(line.substr(equals + 1)));
    if (!home.starts_with(root)) line = join({"home = ", root, home}, "");
  }
  return join(lines, "\n");
}

}  // namespace

std::string relocated(const std::string& path, std::string_view content,
                      const Relocation& relocation, const std::string& root) {
  Replacements replacements;
  if (!relocation.project.empty()) replacements[relocation.project] = relocation.host_project;
  for (const std::string& prefix : relocation.prefixes) replacements[prefix] = root + prefix;
  if (content.find('\0') != content.npos) return replace_in_binary(content, replacements);
  const std::string text = replace_in_text(content, replacements);
  return is_venv_configuration(path) ? replace_home(text, root) : text;
}

}  // namespace platoon::link
