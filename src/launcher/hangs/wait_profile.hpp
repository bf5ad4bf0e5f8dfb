#pragma once

// Sums up a burst of readings for `platoon ps`: how much each rank waits, and where it is
// otherwise.

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "launcher/hangs/job_stacks.hpp"

namespace platoon::launcher {

struct WaitProfile {
  std::string operation;  // the wait that takes most of its time, if any
  int wait_percent = 0;   // of the time, in any
  std::string place;      // where it spends most of the rest
  int place_percent = 0;
  bool lags = false;  // each time that NCCL was asked, it had begun fewer collectives than others
  static auto fields(auto& self) {
    return std::tie(self.operation, self.wait_percent, self.place, self.place_percent, self.lags);
  }
};

// By rank, for those that could be read.
std::map<int, WaitProfile> profile_waits(const std::vector<JobStacks>& readings);

}  // namespace platoon::launcher
