// Reads the allocation of `flux batch` or `flux alloc`. Flux puts no list of hosts in the
// environment, so its broker is asked.

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {

std::optional<Allocation> flux_allocation(const std::string& /*uri*/,
                                          const LaunchContext& context) {
  // The broker of a task of `flux run`, like one that is no job, may manage the whole cluster.
  if (!variable(context, "FLUX_JOB_ID").empty()) return std::nullopt;
  const auto job = tool_output({"flux", "getattr", "jobid"}, context.environment);
  if (!job) return std::nullopt;
  const auto list = tool_output({"flux", "getattr", "hostlist"}, context.environment);
  if (!list) return std::nullopt;

  // A host is listed once for each broker on it, which says nothing about its cores.
  Allocation allocation{"Flux job " + std::string(trim(*job))};
  for (const Word& name : split_list({*list, "flux getattr hostlist"})) {
    add_slots(allocation, name, {"1"});
  }
  if (allocation.hosts.empty()) return std::nullopt;
  for (Host& host : allocation.hosts) host.slots = {};
  return allocation;
}

}  // namespace platoon::config
