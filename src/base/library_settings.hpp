#pragma once

// What the user and the site have told the communication libraries, and the defaults that Platoon
// gives UCX for a job's network. These libraries rank a variable above their files, so a default
// must be left out wherever a file has the setting.

#include <chrono>
#include <string>
#include <vector>

#include "base/environment.hpp"

namespace platoon {

// A process whose libraries look for their files.
struct LibraryUser {
  Environment environment;
  std::string folder;
  std::string program;                       // its path
  std::vector<std::string> library_folders;  // besides those of LD_LIBRARY_PATH
};

// Both return settings under the names of their variables. They read the files of every
// installation that the process could load: for a setting too many, the library only makes the
// choice that it makes without Platoon.
Environment read_ucx_files(const LibraryUser& user);
// The files of NCCL, RCCL, UCX, libfabric and Open MPI.
Environment read_library_files(const LibraryUser& user);

// Points UCX at `interface` and the RDMA ports, and has its idle connections outlast an outage of
// `host_timeout`. Leaves out what `configured` has.
Environment ucx_network_defaults(const std::string& interface,
                                 std::chrono::milliseconds host_timeout,
                                 const Environment& configured);

}  // namespace platoon
