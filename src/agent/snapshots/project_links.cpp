#include "agent/snapshots/project_links.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "link/project_paths.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;
using link::child_path;
using PathKind = link::FileState::Kind;

// A project in /tmp, or beside the projects of a whole department, gets no links to its neighbours.
constexpr std::size_t kMaxNeighbours = 200;

// The usual .gitignore for Python names these, and few jobs write to them. To make them all ahead
// of a job would clutter the project.
// clang-format off
constexpr std::string_view kFoldersOfTools[] = {
    "build", "cover", "cython_debug", "develop-eggs", "dist", "docs/_build", "downloads", "eggs",
    "env", "ENV", "env.bak", "htmlcov", "instance", "lib", "lib64", "marimo/_lsp", "marimo/_static",
    "node_modules", "parts", "pip-wheel-metadata", "profile_default", "sdist",
    "share/python-wheels", "target", "var", "venv", "venv.bak", "wheels", "__marimo__",
    "__pypackages__", ".abstra", ".eggs", ".hypothesis", ".idea", ".ipynb_checkpoints",
    ".mypy_cache", ".nox", ".pdm-build", ".pybuilder", ".pyre", ".pytest_cache", ".pytype",
    ".ruff_cache", ".tox", ".venv", ".vscode"};
// clang-format on

bool is_folder_of_tool(const std::string& path) {
  return std::ranges::any_of(kFoldersOfTools, [&](std::string_view name) {
    return ("/" + path + "/").find("/" + std::string(name) + "/") != std::string::npos;
  });
}

PathKind kind_at(const std::string& path) { return link::state_of_file(path).kind; }

bool leads_to_folder(const std::string& path) {
  std::error_code missing;
  return fs::is_directory(path, missing);
}

std::vector<std::string> folders_of(const EntriesByPath& entries) {
  std::vector<std::string> folders{""};
  for (const auto& [path, entry] : entries) {
    if (entry->kind == PathKind::folder) folders.push_back(path);
  }
  return folders;
}

// A link on the way would lead out of the copy, where nothing may be linked or moved.
bool has_link_above(const std::string& copy, const std::string& path) {
  for (std::string up = link::parent_path(path); !up.empty(); up = link::parent_path(up)) {
    if (kind_at(child_path(copy, up)) == PathKind::symlink) return true;
  }
  return false;
}

void link_path(const ProjectLinks& links, const std::string& path) {
  const fs::path place = child_path(links.copy, path);
  if (has_link_above(links.copy, path)) return;
  std::error_code taken;
  fs::create_directories(place.parent_path(), taken);
  fs::create_symlink(child_path(links.real, path), place, taken);
}

// So that a path such as ../data still works.
void link_neighbours(const ProjectLinks& links) {
  std::error_code error;
  const fs::path parent = fs::canonical(links.real, error).parent_path();
  const std::vector<std::string> names = link::names_in_or_none(parent);
  if (names.size() > kMaxNeighbours) return;
  for (const std::string& name : names) {
    if (name.starts_with('.')) continue;
    fs::create_symlink(parent / name, fs::path(links.copy).parent_path() / name, error);
  }
}

bool would_replace(const std::string& from, const std::string& to) {
  if (kind_at(to) == PathKind::none) return false;
  if (kind_at(from) != PathKind::folder || !leads_to_folder(to)) return true;
  return std::ranges::any_of(link::names_in(from), [&](const std::string& name) {
    return would_replace(child_path(from, name), child_path(to, name));
  });
}

// It replaces nothing, even if another job moves a file of the same name at the same time.
void move_file(const std::string& from, const std::string& to) {
  if (::link(from.c_str(), to.c_str()) != 0) {
    const std::string draft = to + ".platoon-" + random_id(8);
    std::error_code error;
    fs::copy(from, draft, fs::copy_options::copy_symlinks, error);
    if (!error) flush_to_disk(draft);
    const bool is_moved =
        !error && (::link(draft.c_str(), to.c_str()) == 0 ||
                   (kind_at(to) == PathKind::none && ::rename(draft.c_str(), to.c_str()) == 0));
    ::unlink(draft.c_str());
    if (!is_moved) return;
  }
  ::unlink(from.c_str());
}

// What cannot be moved stays, and so counts as written in the copy.
void move_folder(const std::string& from, const std::string& to) {
  if (kind_at(to) == PathKind::none && ::rename(from.c_str(), to.c_str()) == 0) return;
  std::error_code error;
  fs::create_directories(to, error);
  if (error) return;
  for (const std::string& name : link::names_in(from)) {
    const std::string inner = child_path(from, name);
    (kind_at(inner) == PathKind::folder ? move_folder : move_file)(inner, child_path(to, name));
  }
  ::rmdir(from.c_str());
}

}  // namespace

void ProjectLinks::make() const {
  const auto is_open_to_link = [this](const std::string& path) {
    return !entries.contains(path) && fs::path(path).filename() != link::kPythonCache;
  };
  std::set<std::string> listed(snapshot.left_out.begin(), snapshot.left_out.end());
  for (const auto& [path, is_folder] : link::paths_named_by(snapshot.rules, snapshot.subfolder)) {
    if (!is_open_to_link(path)) continue;
    const std::string there = child_path(real, path);
    // A link that leads nowhere would make the job's own mkdir fail.
    std::error_code not_made;
    if (is_folder && !is_folder_of_tool(path)) fs::create_directories(there, not_made);
    if (leads_to_folder(there)) listed.insert(path);
  }
  for (const std::string& folder : folders_of(entries)) {
    for (const std::string& name : link::names_in_or_none(child_path(real, folder))) {
      const std::string path = child_path(folder, name);
      if (is_open_to_link(path) &&
          link::is_ignored(snapshot.rules, path, leads_to_folder(child_path(real, path)))) {
        listed.insert(path);
      }
    }
  }
  // In this order, a folder is linked before any path within it could take its place.
  for (const std::string& path : listed) {
    if (kind_at(child_path(real, path)) != PathKind::none) link_path(*this, path);
  }
  link_neighbours(*this);
}

// These are the folders to which `make` would have linked, had they existed.
std::vector<std::string> ProjectLinks::move_ignored_folders() const {
  std::set<std::string> candidates;
  for (const link::NamedPath& named : link::paths_named_by(snapshot.rules, snapshot.subfolder)) {
    if (!entries.contains(named.path)) candidates.insert(named.path);
  }
  for (const std::string& folder : folders_of(entries)) {
    for (const std::string& name : link::names_in_or_none(child_path(copy, folder))) {
      const std::string path = child_path(folder, name);
      if (!entries.contains(path) && link::is_ignored(snapshot.rules, path, true)) {
        candidates.insert(path);
      }
    }
  }
  std::vector<std::string> moved;
  for (const std::string& path : candidates) {
    const std::string from = child_path(copy, path);
    const std::string to = child_path(real, path);
    if (kind_at(from) != PathKind::folder || fs::path(path).filename() == link::kPythonCache ||
        has_link_above(copy, path) || link::names_in(from).empty() || would_replace(from, to)) {
      continue;
    }
    // A Python environment works only where it was made.
    if (kind_at(from + "/pyvenv.cfg") != PathKind::none) continue;
    move_folder(from, to);
    if (leads_to_folder(to)) moved.push_back(path);
  }
  return moved;
}

bool is_link_to_project(const std::string& path, const std::string& target) {
  return target.starts_with('/') && target.ends_with("/" + path);
}

}  // namespace platoon::agent
