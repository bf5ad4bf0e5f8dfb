#include "agent/workers/preflight.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_run(std::string what, std::string fix) {
  throw ProblemError(Problem::Code::no_program, std::move(what), std::move(fix));
}

std::string find_folder(const link::Prepare& job) {
  std::string folder = expand_home(job.folder, job.environment);
  if (::access((folder + "/.").c_str(), X_OK) != 0) {
    throw ProblemError(Problem::Code::no_folder,
                       "cannot enter the folder " + folder + ": " + std::strerror(errno),
                       "copy it there with --sync, or name another with --workdir");
  }
  return folder;
}

// The kernel would refuse a bad #! line too, but only when the workers start, and without a reason.
void check_interpreter(const std::string& script) {
  if (::access(script.c_str(), R_OK) != 0) return;
  const std::string start = read_file(script, 256);
  if (!start.starts_with("#!")) {
    if (start.find('\0') != std::string::npos) return;  // a binary
    cannot_run(script + " is a script that does not begin with #!",
               "add that line, or put its interpreter before it");
  }
  const std::size_t first = start.find_first_not_of(" \t", 2);
  if (first == std::string::npos) return;
  const std::string interpreter = start.substr(first, start.find_first_of(" \t\n", first) - first);
  if (interpreter.ends_with('\r')) {
    cannot_run(script + " has Windows line ends", "save it with Unix ones");
  }
  if (interpreter.starts_with('/') && ::access(interpreter.c_str(), X_OK) != 0) {
    cannot_run(script + " needs " + interpreter + ", which is not there",
               "install it, or change the script's first line");
  }
}

std::string find_runnable(const std::string& typed, const link::Prepare& job,
                          const std::string& folder, const std::string& advice) {
  const std::string name = expand_home(typed, job.environment);
  if (const auto path = find_program(name, value_of(job.environment, "PATH"), folder)) {
    check_interpreter(*path);
    return *path;
  }
  const std::string path = (fs::path(folder) / name).lexically_normal();
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) {
    const bool is_path = name.find('/') != std::string::npos;
    cannot_run("there is no program " + (is_path ? path : name + " in PATH"), advice);
  }
  if (::access(path.c_str(), X_OK) == 0) {
    cannot_run("there is no program " + name + " in PATH", "write ./" + name);
  }
  cannot_run(path + " is not executable", "run chmod +x on it, or put its interpreter before it");
}

std::string advice_for(const link::Prepare& job, const std::string& folder) {
  const std::string& name = job.command.program;
  if (name == "python" && find_program("python3", value_of(job.environment, "PATH"), folder)) {
    return "write python3, or activate your Python environment first";
  }
  if (name.find(' ') != std::string::npos) {
    return "no shell reads it, so give its words apart, or put sh -c before it";
  }
  return "install it there, correct its path, or set PATH under [env HOST] in .platoonrc";
}

void check_python_script(const link::WorkerCommand& command, const fs::path& folder) {
  const std::string script = link::python_script_of(command);
  if (!script.empty() && ::access((folder / script).c_str(), F_OK) != 0) {
    cannot_run("there is no " + script + " in " + folder.string(),
               "check its name, or copy the folder there with --sync");
  }
}

void find_experiment(const link::Prepare& job, SpawnRequest& worker) {
  const std::string executable = job.command.experiment + "_worker";
  const std::string script = executable + ".py";
  const fs::path folder = worker.folder;
  const std::string path = folder / executable;
  const ProgramForm form = form_of_program(path);
  if (form == ProgramForm::executable) {
    worker.path = find_runnable(path, job, folder, "");
    worker.arguments = {worker.path};
  } else if (form == ProgramForm::script) {
    worker.path = find_runnable(job.command.python, job, folder,
                                "install it there, or name another with --python");
    worker.arguments = {worker.path, "-u", script};
  } else {
    cannot_run("neither " + executable + " nor " + script + " is in " + worker.folder,
               "check the experiment's name, or put -- before a program");
  }
}

}  // namespace

Preflight check_folder_and_program(const link::Prepare& job) {
  Preflight preflight{.worker = {.environment = job.environment, .dies_with_parent = true}};
  SpawnRequest& worker = preflight.worker;
  try {
    worker.folder = worker.environment["PWD"] = find_folder(job);
    if (job.command.experiment.empty()) {
      worker.path =
          find_runnable(job.command.program, job, worker.folder, advice_for(job, worker.folder));
      check_python_script(job.command, worker.folder);
      worker.arguments = {expand_home(job.command.program, job.environment)};
    } else {
      find_experiment(job, worker);
    }
    worker.arguments.insert(worker.arguments.end(), job.command.arguments.begin(),
                            job.command.arguments.end());
  } catch (const ProblemError& error) {
    preflight.problems.push_back(error.problem);
  }
  return preflight;
}

}  // namespace platoon::agent
