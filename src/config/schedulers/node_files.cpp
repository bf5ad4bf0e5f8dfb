// Reads the allocations of the schedulers that write a job's hosts to a file: PBS Professional,
// OpenPBS, Torque, OAR, Cobalt and Grid Engine.

#include <utility>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/hosts/hostfile.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {
namespace {

// The file names a host once for each of its slots.
Allocation read_node_file(std::string owner, const Word& file, const LaunchContext& context) {
  Allocation allocation{std::move(owner), read_hostfile(file, context)};
  for (Host& host : allocation.hosts) {
    host.slots = {std::exchange(host.workers, {}).value.value_or(1), file.source};
    host.source = file.source;
  }
  return allocation;
}

}  // namespace

std::optional<Allocation> pbs_allocation(const std::string& job, const LaunchContext& context) {
  const Word file{variable(context, "PBS_NODEFILE"), "PBS_NODEFILE"};
  if (file.text.empty()) return std::nullopt;
  return read_node_file("PBS job " + job, file, context);
}

std::optional<Allocation> oar_allocation(const std::string& file, const LaunchContext& context) {
  return read_node_file("the OAR job", {file, "OAR_NODEFILE"}, context);
}

std::optional<Allocation> cobalt_allocation(const std::string& file, const LaunchContext& context) {
  return read_node_file("the Cobalt job", {file, "COBALT_NODEFILE"}, context);
}

// A line has a host, its slots, a queue and a range of processors. A host has one for each queue.
std::optional<Allocation> grid_engine_allocation(const std::string& file,
                                                 const LaunchContext& context) {
  const Word path{file, "PE_HOSTFILE"};
  Allocation allocation{"the Grid Engine job"};
  for (const std::string& text : nonblank_lines(read_text(path, context))) {
    const Word line{text, path.source};
    const std::vector<Word> fields = split_list(line);
    if (fields.size() < 2) reject(line, "does not start with a host and its slots");
    add_slots(allocation, fields[0], fields[1]);
  }
  if (allocation.hosts.empty()) reject(path, "names no host");
  return allocation;
}

}  // namespace platoon::config
