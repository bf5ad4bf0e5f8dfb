#pragma once

// Reads a worker's command as Python's own command line would, to tell what the fork server must be
// started with and what each worker then runs.

#include <string>
#include <vector>

#include "base/process.hpp"

namespace platoon::agent {

struct PythonCommand {
  std::string path;                      // of the interpreter
  std::vector<std::string> words;        // the whole command line, after a #! line has been applied
  std::vector<std::string> interpreter;  // the first of `words`, and Python's own options
  std::string mode;                      // "script", "-m" or "-c"
  std::string target;
  std::vector<std::string> arguments;
};

// Throws std::runtime_error, with the reason, for a command that a fork server cannot stand in for.
PythonCommand python_command_of(const SpawnRequest& worker);

}  // namespace platoon::agent
