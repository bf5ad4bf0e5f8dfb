// Reads the allocation of PBS Professional, OpenPBS or Torque from a file that names a host once
// for each of its slots.

#include <utility>

#include "config/context.hpp"
#include "config/hosts/hostfile.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {

std::optional<Allocation> pbs_allocation(const std::string& job, const LaunchContext& context) {
  const Word file{variable(context, "PBS_NODEFILE"), "PBS_NODEFILE"};
  if (file.text.empty()) return std::nullopt;

  Allocation allocation{"PBS job " + job, read_hostfile(file, context)};
  for (Host& host : allocation.hosts) {
    host.slots = {std::exchange(host.workers, {}).value.value_or(1), file.source};
    host.source = file.source;
  }
  return allocation;
}

}  // namespace platoon::config
