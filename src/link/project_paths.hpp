#pragma once

// Paths within a project, and what its ignore rules say of them. Git has the last word on the files
// that exist at a launch. The rules serve where it cannot be asked: outside a repository, on other
// hosts, and for paths that come later.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "link/snapshot.hpp"

namespace platoon::link {

std::string child_path(const std::string& folder, std::string_view name);
std::string parent_path(const std::string& path);
// What is left of `path` within `folder`; nothing if it lies outside. No link is followed.
std::optional<std::string> path_within(const std::string& folder, const std::string& path);
bool is_within_any(const std::vector<std::string>& folders, const std::string& path);

// The names in a folder, sorted. Throws std::system_error.
std::vector<std::string> names_in(const std::string& folder);
// None if it cannot be read.
std::vector<std::string> names_in_or_none(const std::string& folder);

// Python's compiled modules belong to one version of the code, so each copy has its own.
inline constexpr std::string_view kPythonCache = "__pycache__";

std::vector<IgnoreRule> parse_ignore_rules(const std::string& folder, std::string_view text);

// Whether the last rule that matches `path` itself ignores it. Its parents are not looked at.
bool is_ignored(const std::vector<IgnoreRule>& rules, const std::string& path, bool is_folder);
// Whether a new file in `folder` would be ignored, whatever its name.
bool ignores_content(const std::vector<IgnoreRule>& rules, const std::string& folder);

struct NamedPath {
  std::string path;
  bool is_folder = false;  // if not, the rule fits a file too
};

// The ignored paths that the rules spell out, with no wildcard. A rule that holds at any depth
// names one path beside its .gitignore, and one in `subfolder`.
std::vector<NamedPath> paths_named_by(const std::vector<IgnoreRule>& rules,
                                      const std::string& subfolder);

}  // namespace platoon::link
