#pragma once

// Finds the job's folder and program on this host before any worker starts, so that a mistake gets
// a message with a fix.

#include <vector>

#include "base/process.hpp"
#include "link/messages.hpp"

namespace platoon::agent {

struct Preflight {
  SpawnRequest worker;            // what all workers of this host have in common
  std::vector<Problem> problems;  // not empty: `worker` cannot run
};

Preflight check_folder_and_program(const link::Prepare& job);

}  // namespace platoon::agent
