#include "agent/snapshots/redirection.hpp"

#include <set>

#include "agent/snapshots/python_hook.hpp"
#include "link/project_paths.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;

class PathRedirector {
 public:
  explicit PathRedirector(const PrivateCopy& copy)
      : copy_(copy), projects_{copy.real(), copy.snapshot().project} {
    std::error_code missing;
    if (const fs::path physical = fs::canonical(copy.real(), missing); !missing) {
      projects_.insert(physical);
    }
  }

  std::vector<std::string> projects() const { return {projects_.begin(), projects_.end()}; }

  void redirect(std::string& path, bool is_folder) const {
    if (!path.starts_with('/')) return;
    std::string normal = fs::path(path).lexically_normal();
    if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
    for (const std::string& project : projects_) {
      const std::optional<std::string> rest = link::path_within(project, normal);
      if (!rest || !has(*rest, is_folder)) continue;
      path = link::child_path(copy_.folder(), *rest);
      return;
    }
  }

  void redirect_argument(std::string& word) const {
    const std::size_t start = word.starts_with('/') ? 0 : word.find('=') + 1;
    std::string path = word.substr(start);
    redirect(path, false);
    word = word.substr(0, start) + path;
  }

 private:
  // Below a symbolic link of the snapshot's there are no entries, but the path still leads on.
  bool has(const std::string& path, bool is_folder) const {
    std::string known = path;
    while (!known.empty() && !copy_.entries().contains(known)) known = link::parent_path(known);
    if (known != path &&
        (known.empty() || copy_.entries().at(known)->kind != link::FileState::Kind::symlink)) {
      return false;
    }
    std::error_code missing;
    const fs::file_status status = fs::status(link::child_path(copy_.folder(), path), missing);
    return is_folder ? fs::is_directory(status) : fs::is_regular_file(status);
  }

  const PrivateCopy& copy_;
  std::set<std::string> projects_;
};

}  // namespace

void redirect_into(const PrivateCopy& copy, link::Prepare& job) {
  const PathRedirector paths(copy);
  job.folder = expand_home(job.folder, job.environment);
  paths.redirect(job.folder, true);
  for (std::string* program : {&job.command.program, &job.command.python}) {
    *program = expand_home(*program, job.environment);
    paths.redirect(*program, false);
  }
  for (std::string& word : job.command.arguments) paths.redirect_argument(word);
  for (auto& [name, value] : job.environment) {
    const bool lists_folders = name == "PATH" || name == "PYTHONPATH";
    std::vector<std::string> parts = lists_folders ? split(value, ':') : std::vector{value};
    for (std::string& part : parts) paths.redirect(part, lists_folders);
    value = join(parts, ":");
  }
  // Otherwise `uv run` would install the copy into the real project's environment.
  if (std::error_code missing; copy.entries().contains("pyproject.toml") &&
                               fs::is_symlink(copy.folder() + "/.venv", missing)) {
    job.environment.emplace("UV_NO_SYNC", "1");
  }
  std::string& python_path = job.environment["PYTHONPATH"];
  python_path = copy.own_folder() + (python_path.empty() ? "" : ":" + python_path);
  job.environment[kPythonHookVariable] = copy.folder() + "\n" + join(paths.projects(), "\n");
}

}  // namespace platoon::agent
