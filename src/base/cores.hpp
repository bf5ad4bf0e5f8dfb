#pragma once

// Counts the cores that a process can keep busy.

#include <string>
#include <tuple>
#include <vector>

namespace platoon {

struct CoreCount {
  int logical = 1;   // CPUs, of which a core with SMT has several
  int physical = 1;  // the cores of those CPUs
  int usable = 1;    // the physical ones, or fewer under a cgroup's quota

  static auto fields(auto& self) { return std::tie(self.logical, self.physical, self.usable); }
};

// The CPUs on which this process may run.
std::vector<int> own_cpus();

// The count for `cpus`, under this process's quota. Tests give a `root` in place of "/".
CoreCount count_cores(const std::vector<int>& cpus, const std::string& root = "");

}  // namespace platoon
