#include "link/project_paths.hpp"

#include <dirent.h>
#include <fnmatch.h>

#include <algorithm>
#include <memory>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::link {
namespace {

struct IgnorePattern {
  explicit IgnorePattern(std::string_view line) {
    is_negated = line.starts_with('!');
    if (is_negated) line.remove_prefix(1);
    needs_folder = line.ends_with('/');
    if (needs_folder) line.remove_suffix(1);
    is_anchored = line.find('/') != std::string_view::npos;
    if (line.starts_with('/')) line.remove_prefix(1);
    glob = line;
  }

  std::string glob;
  bool is_negated = false;
  bool needs_folder = false;
  bool is_anchored = false;
};

// "**" stands for any number of a path's parts, and at the end for at least one.
bool matches_parts(std::string_view glob, std::string_view path) {
  const std::size_t glob_end = glob.find('/');
  const std::size_t path_end = path.find('/');
  const std::string part(glob.substr(0, glob_end));
  const bool glob_ends = glob_end == std::string_view::npos;
  const bool path_ends = path_end == std::string_view::npos;
  if (part == "**") {
    return glob_ends || matches_parts(glob.substr(glob_end + 1), path) ||
           (!path_ends && matches_parts(glob, path.substr(path_end + 1)));
  }
  if (::fnmatch(part.c_str(), std::string(path.substr(0, path_end)).c_str(), 0) != 0) return false;
  if (glob_ends || path_ends) return glob_ends && path_ends;
  return matches_parts(glob.substr(glob_end + 1), path.substr(path_end + 1));
}

std::optional<std::vector<std::string>> read_names(const std::string& folder) {
  const auto close = [](DIR* opened) { ::closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> stream(::opendir(folder.c_str()), close);
  if (!stream) return std::nullopt;
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* entry = ::readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
    errno = 0;
  }
  if (errno != 0) return std::nullopt;
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::string child_path(const std::string& folder, std::string_view name) {
  const bool needs_slash = !folder.empty() && !name.empty() && !folder.ends_with('/');
  return folder + (needs_slash ? "/" : "") + std::string(name);
}

std::string parent_path(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

std::optional<std::string> path_within(const std::string& folder, const std::string& path) {
  if (!path.starts_with(folder)) return std::nullopt;
  if (path.size() == folder.size() || folder.empty() || folder.ends_with('/')) {
    return path.substr(folder.size());
  }
  if (path[folder.size()] != '/') return std::nullopt;
  return path.substr(folder.size() + 1);
}

std::vector<std::string> names_in(const std::string& folder) {
  std::optional<std::vector<std::string>> names = read_names(folder);
  if (!names) throw_errno("cannot read " + folder);
  return std::move(*names);
}

std::vector<std::string> names_in_or_none(const std::string& folder) {
  return read_names(folder).value_or(std::vector<std::string>());
}

std::vector<IgnoreRule> parse_ignore_rules(const std::string& folder, std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<IgnoreRule> rules;
  for (std::string& line : split(text, '\n')) {
    if (line.ends_with('\r')) line.pop_back();
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.pop_back();
    if (!line.empty() && !line.starts_with('#')) rules.push_back({folder, std::move(line)});
  }
  return rules;
}

bool is_ignored(const std::vector<IgnoreRule>& rules, const std::string& path, bool is_folder) {
  for (std::size_t at = rules.size(); at-- > 0;) {
    const std::optional<std::string> rest = path_within(rules[at].folder, path);
    if (!rest || rest->empty()) continue;
    const IgnorePattern pattern(rules[at].pattern);
    if (pattern.needs_folder && !is_folder) continue;
    const std::size_t start = pattern.is_anchored ? 0 : rest->rfind('/') + 1;
    if (matches_parts(pattern.glob, std::string_view(*rest).substr(start))) {
      return !pattern.is_negated;
    }
  }
  return false;
}

bool ignores_content(const std::vector<IgnoreRule>& rules, const std::string& folder) {
  return is_ignored(rules, child_path(folder, "\x01"), false);
}

std::vector<NamedPath> paths_named_by(const std::vector<IgnoreRule>& rules,
                                      const std::string& subfolder) {
  std::vector<NamedPath> named;
  for (const IgnoreRule& rule : rules) {
    IgnorePattern pattern(rule.pattern);
    std::string& name = pattern.glob;
    if (name.starts_with("**/")) {
      name.erase(0, 3);
      pattern.is_anchored = false;
    }
    const bool names_content = name.ends_with("/*") || name.ends_with("/**");
    if (names_content) name = parent_path(name);
    const auto is_odd = [](const std::string& part) {
      return part.empty() || part == "." || part == ".." ||
             part.find_first_of("*?[\\") != std::string::npos;
    };
    if (pattern.is_negated || std::ranges::any_of(split(name, '/'), is_odd)) continue;
    const auto add = [&](const std::string& folder) {
      std::string path = child_path(folder, name);
      if (names_content ? ignores_content(rules, path) : is_ignored(rules, path, true)) {
        named.push_back({std::move(path), pattern.needs_folder || names_content});
      }
    };
    add(rule.folder);
    if (!pattern.is_anchored && !path_within(rule.folder, subfolder).value_or("").empty()) {
      add(subfolder);
    }
  }
  return named;
}

bool is_within_any(const std::vector<std::string>& folders, const std::string& path) {
  return std::ranges::any_of(
      folders, [&](const std::string& folder) { return path_within(folder, path).has_value(); });
}

}  // namespace platoon::link
