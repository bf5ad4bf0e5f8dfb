#pragma once

// The Python environment that --ship-env brings to hosts: which it is, what it consists of, and how
// a job's command and variables must change to use a copy.

#include <string>
#include <vector>

#include "base/process.hpp"
#include "config/plan.hpp"
#include "link/files/protocol.hpp"
#include "link/requests.hpp"

namespace platoon::launcher {

struct PythonEnvironment {
  std::string command;     // what was run to ask, which may be a wrapper such as pyenv's
  std::string executable;  // sys.executable
  std::string origin;      // sys.prefix
  // A venv's or conda environment's folder, and its interpreter's unless that is the system's. Each
  // goes whole but for what is `unused`, and paths into it are rewritten in files and variables.
  std::vector<std::string> prefixes;
  std::vector<std::string> unused;
  std::vector<std::string> trees;    // further files and folders that go
  std::vector<std::string> sources;  // paths into these are rewritten in files
  // A host on which these have the same times sees the environment itself.
  std::vector<std::string> landmarks;
  std::string user_base;  // if `pip install --user` has added to it
  std::string project;    // if an editable package stays behind, since it comes with this
};

// Runs probe.py in the Python that the job's command leads to. Throws ProblemError.
SpawnRequest probe_request(const config::Plan& plan, const Environment& environment);
PythonEnvironment read_probe(const std::string& command, const std::string& output);

void redirect_to_copy(const PythonEnvironment& python, const link::EnvironmentOpened& copy,
                      link::Prepare& job);

}  // namespace platoon::launcher
