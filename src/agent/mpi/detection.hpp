#pragma once

// Detects that a program uses MPI. Without an MPI server, each of its workers would silently run as
// a job of one rank. Also finds the files that configure the program's MPI.

#include <sys/types.h>

#include <set>
#include <string>

#include "base/process.hpp"
#include "link/mpi.hpp"

namespace platoon::agent {

// Looks at the libraries that an executable needs, and at what a Python script imports
// unconditionally. Files named in the arguments count too, to see through wrappers such as `nsys`.
link::MpiUse mpi_used_by(const SpawnRequest& worker);

// The settings in the files of the worker's MPI, and of its other communication libraries.
Environment file_settings_of(const SpawnRequest& worker);

// Looks at the libraries that a running process has mapped.
link::MpiUse mpi_loaded_by(pid_t pid);

// The files that the process has mapped, of those whose path starts with `prefix`.
std::set<std::string> files_mapped_by(pid_t pid, const std::string& prefix);

}  // namespace platoon::agent
