// Reads LSF's allocation, and tells whether its first host is a launch node.

#include <algorithm>

#include "config/context.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {
namespace {

// Some sites put a node that only runs the script before the compute nodes, with one slot. IBM's
// Cluster Systems Management always does. Elsewhere that host may be an ordinary one that had only
// one slot free.
Allocation::LaunchNode judge_launch_node(const std::vector<Host>& hosts,
                                         const LaunchContext& context) {
  using enum Allocation::LaunchNode;
  static constexpr int kManySlots = 4;
  if (hosts.size() < 2 || hosts.front().slots.value != 1) return none;
  if (!variable(context, "CSM_ALLOCATION_ID").empty()) return certain;
  const auto has_many = [](const Host& host) { return host.slots.value >= kManySlots; };
  return std::all_of(hosts.begin() + 1, hosts.end(), has_many) ? likely : none;
}

// LSF leaves a variable out if it would be too long. Both of these name a host once for each slot.
Word host_for_each_slot(const LaunchContext& context) {
  Word list{variable(context, "LSB_HOSTS"), "LSB_HOSTS"};
  const Word file{variable(context, "LSB_DJOB_HOSTFILE"), "LSB_DJOB_HOSTFILE"};
  if (!list.text.empty() || file.text.empty()) return list;
  return {read_text(file, context), file.source};
}

}  // namespace

std::optional<Allocation> lsf_allocation(const std::string& job, const LaunchContext& context) {
  const Word list{variable(context, "LSB_MCPU_HOSTS"), "LSB_MCPU_HOSTS"};
  const std::vector<Word> words = split_list(list);
  if (words.size() % 2 != 0) reject(list, "is not pairs of a host and its slots, as 'n1 4 n2 4'");

  Allocation allocation{"LSF job " + job};
  for (std::size_t i = 0; i < words.size(); i += 2) add_slots(allocation, words[i], words[i + 1]);
  if (words.empty()) {
    for (const Word& name : split_list(host_for_each_slot(context)))
      add_slots(allocation, name, {"1"});
  }
  if (allocation.hosts.empty()) return std::nullopt;
  allocation.launch_node = judge_launch_node(allocation.hosts, context);
  return allocation;
}

}  // namespace platoon::config
