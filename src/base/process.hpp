#pragma once

// Finding and spawning programs, and describing how they ended.

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/environment.hpp"
#include "base/process_limits.hpp"

namespace platoon {

struct ExitStatus {
  int code = 0;
  int signal = 0;  // not 0: the process was killed, and `code` means nothing

  static ExitStatus from_wait_status(int status);
  static auto fields(auto& self) { return std::tie(self.code, self.signal); }

  bool succeeded() const { return code == 0 && signal == 0; }
  // "exited with code 1" or "was killed by SIGSEGV".
  std::string describe() const;
};

// "SIGTERM".
std::string signal_name(int signal);

struct SpawnRequest {
  std::string path;
  std::vector<std::string> arguments;  // from argv[0]
  Environment environment;
  std::string folder;  // empty: this process's
  // These become descriptors 0, 1 and 2; -1 gives /dev/null. Each must be above 2.
  int input = -1;
  int output = -1;
  int error = -1;
  bool dies_with_parent = false;
  std::vector<int> cpus;  // the CPUs to bind it to; empty: this process's
  ProcessLimits limits;
};

// Starts a program in a session of its own, with every signal at its default and unblocked. Throws
// std::system_error if the program cannot be executed, so that callers can tell this from an exit.
pid_t spawn(const SpawnRequest& request);

// The executable file that a shell in `folder` would run for `name`, with links left unresolved.
std::optional<std::string> find_program(const std::string& name, const std::string& search_path,
                                        const std::string& folder);

// Finds a program that Platoon itself needs, such as ssh, which a bare login's PATH may leave out.
std::optional<std::string> find_system_program(const std::string& name,
                                               const Environment& environment);

// Whether an experiment's worker or controller is the executable `path` or the script `path`.py. If
// `path` is not executable, the script is preferred.
enum class ProgramForm { none, executable, script };
ProgramForm form_of_program(const std::string& path);

// Raises this process's limit on open files as far as allowed. Spawned programs keep the old one.
void raise_open_file_limit();
// This process's own limit.
std::int64_t open_file_limit();
// The limit that spawned programs get.
rlim_t inherited_open_files();

}  // namespace platoon
