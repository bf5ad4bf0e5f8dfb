#pragma once

#include <string>
#include <vector>

#include "base/process.hpp"
#include "link/messages.hpp"

namespace platoon::agent {

struct Preflight {
  SpawnRequest worker;               // what all workers of this host have in common
  std::vector<std::string> missing;  // not empty: `worker` cannot run
};

// Finds the job's folder and program on this host, and starts nothing.
Preflight check_folder_and_program(const link::Prepare& job);

}  // namespace platoon::agent
