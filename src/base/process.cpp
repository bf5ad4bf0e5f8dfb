#include "base/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon {
namespace {

// Set once, before there are threads.
std::optional<rlimit> inherited_open_file_limit;

std::vector<char*> as_pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool redirect(int from, int to) {
  return ::dup2(from >= 0 ? from : ::open("/dev/null", O_RDWR | O_CLOEXEC), to) == to;
}

// Runs between vfork and exec, in the parent's memory: it must not allocate or change any of that.
// Returns only on failure, with errno set.
void exec_child(const SpawnRequest& request, char** arguments, char** environment, pid_t parent) {
  ::setsid();
  if (request.dies_with_parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(1);
  }
  if (!redirect(request.input, STDIN_FILENO) || !redirect(request.output, STDOUT_FILENO) ||
      !redirect(request.error, STDERR_FILENO)) {
    return;
  }
  if (!request.folder.empty() && ::chdir(request.folder.c_str()) != 0) return;
  if (!request.cpus.empty()) {
    cpu_set_t cpus{};
    for (const int cpu : request.cpus) CPU_SET(cpu, &cpus);
    // If none of these CPUs is available any more, the program runs unbound.
    ::sched_setaffinity(0, sizeof cpus, &cpus);
  }
  if (inherited_open_file_limit) ::setrlimit(RLIMIT_NOFILE, &*inherited_open_file_limit);
  take_limits(request.limits);
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execve(request.path.c_str(), arguments, environment);
}

// Uses vfork, since fork would copy the page tables, which in a launcher grow with its hosts. Never
// inlined, so that the child cannot overwrite a stack slot that the parent needs later.
[[gnu::noinline]] pid_t start_child(const SpawnRequest& request, char** arguments,
                                    char** environment, int errors) {
  const pid_t parent = ::getpid();
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn sets no death signal, limit or cores
  const pid_t child = ::vfork();
  if (child != 0) return child;
  exec_child(request, arguments, environment, parent);
  std::ignore = ::write(errors, &errno, sizeof errno);
  ::_exit(127);
}

bool is_file(const std::string& path) {
  struct stat info {};
  return ::stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
}

bool is_executable_file(const std::string& path) {
  return is_file(path) && ::access(path.c_str(), X_OK) == 0;
}

}  // namespace

ExitStatus ExitStatus::from_wait_status(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status)};
}

std::string ExitStatus::describe() const {
  return signal != 0 ? "was killed by " + signal_name(signal)
                     : "exited with code " + std::to_string(code);
}

std::string signal_name(int signal) {
  // By number, from 1. glibc has sigabbrev_np only from 2.32.
  constexpr const char* kNames[] = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  static_assert(std::size(kNames) == SIGSYS && SIGUSR1 == 10);
  if (signal < 1 || signal > SIGSYS) return "signal " + std::to_string(signal);
  return std::string("SIG") + kNames[signal - 1];
}

pid_t spawn(const SpawnRequest& request) {
  std::vector<std::string> variables;
  variables.reserve(request.environment.size());
  for (const auto& [name, value] : request.environment) {
    variables.push_back(join({name, value}, "="));
  }
  std::vector<char*> arguments = as_pointers(request.arguments);
  std::vector<char*> environment = as_pointers(variables);
  Pipe exec_error = make_pipe();

  // Signals are blocked so that none of this process's handlers runs in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child =
      start_child(request, arguments.data(), environment.data(), exec_error.write.get());
  int error = child < 0 ? errno : 0;
  exec_error.write.close();
  if (child > 0 && ::read(exec_error.read.get(), &error, sizeof error) > 0) {
    ::waitpid(child, nullptr, 0);
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return child;
  errno = error;
  throw_errno("cannot run " + request.path);
}

std::optional<std::string> find_program(const std::string& name, const std::string& search_path,
                                        const std::string& folder) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const std::string& place : split(is_path ? "" : search_path, ':')) {
    std::string path = place.empty() ? name : join({place, name}, "/");
    if (!path.starts_with('/')) path = join({folder, path}, "/");
    if (is_executable_file(path)) return path;
  }
  return std::nullopt;
}

std::optional<std::string> find_system_program(const std::string& name,
                                               const Environment& environment) {
  return find_program(name, value_of(environment, "PATH") + ":/usr/bin", "/");
}

ProgramForm form_of_program(const std::string& path) {
  if (!is_executable_file(path) && is_file(path + ".py")) return ProgramForm::script;
  return is_file(path) ? ProgramForm::executable : ProgramForm::none;
}

std::int64_t open_file_limit() { return ::sysconf(_SC_OPEN_MAX); }

rlim_t inherited_open_files() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return inherited_open_file_limit.value_or(limit).rlim_cur;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (inherited_open_file_limit || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  inherited_open_file_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace platoon
