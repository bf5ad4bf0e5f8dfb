#include "launcher/transfer/python_environment.hpp"

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "link/project_paths.hpp"
#include "probe_source.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

// The program itself, or the one beside a program such as .venv/bin/accelerate, or the active one.
std::optional<std::string> find_python(const config::Plan& plan, const Environment& environment) {
  const auto find = [&](const std::string& name) -> std::optional<std::string> {
    const auto path = find_program(expand_home(name, environment), value_of(environment, "PATH"),
                                   fs::current_path());
    return path ? std::optional(fs::path(*path).lexically_normal().string()) : std::nullopt;
  };
  if (auto program = plan.command.program.empty() ? std::nullopt : find(plan.command.program)) {
    const fs::path path = *program;
    if (path.filename().native().starts_with("python")) return program;
    const fs::path prefix = path.parent_path().parent_path();
    if ((is_there(prefix / "pyvenv.cfg") || is_there(prefix / "conda-meta")) &&
        is_there(prefix / "bin/python")) {
      return prefix / "bin/python";
    }
  }
  return find(plan.python.value.empty() ? "python3" : plan.python.value);
}

void prepend(std::string& list, const std::string& folder) {
  list = folder + (list.empty() ? "" : ":" + list);
}

}  // namespace

SpawnRequest probe_request(const config::Plan& plan, const Environment& environment) {
  const std::optional<std::string> python = find_python(plan, environment);
  if (!python) {
    throw ProblemError(Problem::Code::no_program, "there is no Python on the launcher",
                       "activate the environment first");
  }
  const bool brings_project = plan.sync.value || (plan.snapshot.value && plan.workdir.is_default());
  // pyenv chooses by the folder, but nothing must be imported from there.
  SpawnRequest request{
      .path = *python,
      .arguments = {*python, "-B", "-c",
                    std::string("import sys; del sys.path[:sys.path[0] == '']\n") +
                        "exec(sys.argv.pop(1))",
                    kProbeSource, brings_project ? fs::current_path().string() : ""},
      .environment = environment};
  request.environment.erase("PYTHONPATH");
  return request;
}

PythonEnvironment read_probe(const std::string& command, const std::string& output) {
  PythonEnvironment python{.command = command};
  for (const std::string& line : split(output, '\n')) {
    const std::string kind = line.substr(0, line.find(" /"));
    if (kind == line) continue;
    const std::string path = line.substr(kind.size() + 1);
    if (kind == "executable") python.executable = path;
    if (kind == "origin") python.origin = path;
    if (kind == "prefix") python.prefixes.push_back(path);
    if (kind == "unused") python.unused.push_back(path);
    if (kind == "tree") python.trees.push_back(path);
    if (kind == "source") python.sources.push_back(path);
    if (kind == "landmark") python.landmarks.push_back(path);
    if (kind == "user") python.user_base = path;
    if (kind == "project") python.project = path;
  }
  if (python.executable.empty()) {
    throw ProblemError(Problem::Code::no_program, command + " does not answer as a Python does",
                       "name the environment's with --python");
  }
  // An environment's files and variables may spell its folder either way.
  for (std::vector<std::string>* folders : {&python.prefixes, &python.sources}) {
    for (const std::string& folder : std::vector(*folders))
      folders->push_back(fs::weakly_canonical(folder));
    std::ranges::sort(*folders);
    folders->erase(std::unique(folders->begin(), folders->end()), folders->end());
  }
  return python;
}

void redirect_to_copy(const PythonEnvironment& python, const link::EnvironmentOpened& copy,
                      link::Prepare& job) {
  const auto is_in_prefix = [&](const std::string& path) {
    return link::is_within_any(python.prefixes, path);
  };
  const auto redirect = [&](std::string& path) {
    if (is_in_prefix(path)) path.insert(0, copy.root);
  };
  const fs::path bin = fs::path(python.executable).parent_path();
  const auto redirect_program = [&](std::string& program) {
    if (program.find('/') == std::string::npos) return;
    const fs::path path =
        fs::absolute(expand_home(program, current_environment())).lexically_normal();
    const bool is_wrapper = path.parent_path() == fs::path(python.command).parent_path();
    if (path == python.command) {
      program = copy.root + python.executable;
    } else if (is_in_prefix(path)) {
      program = copy.root + path.string();
    } else if (is_wrapper && is_in_prefix(bin) && is_there(bin / path.filename())) {
      program = copy.root + (bin / path.filename()).string();
    }
  };
  redirect_program(job.command.program);
  redirect_program(job.command.python);
  for (std::string& word : job.command.arguments) redirect(word);
  for (auto& [name, value] : job.environment) {
    std::vector<std::string> parts = split(value, ':');
    for (std::string& part : parts) redirect(part);
    value = join(parts, ":");
  }
  if (std::string& path = job.environment["PATH"]; split(path, ':')[0] != copy.root + bin.string())
    prepend(path, copy.root + bin.string());
  if (!copy.libraries.empty()) prepend(job.environment["LD_LIBRARY_PATH"], copy.libraries);
  // The host's own ~/.local is no part of the environment.
  if (python.user_base.empty()) {
    job.environment["PYTHONNOUSERSITE"] = "1";
  } else {
    job.environment["PYTHONUSERBASE"] = copy.root + python.user_base;
  }
}

}  // namespace platoon::launcher
