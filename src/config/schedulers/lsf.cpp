// Reads LSF's allocation from a variable that gives each host and its number of slots, as "n1 4 n2
// 4".

#include <map>

#include "config/context.hpp"
#include "config/hosts/host_list.hpp"
#include "config/limits.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {

std::optional<Allocation> lsf_allocation(const std::string& job, const LaunchContext& context) {
  const Word list{variable(context, "LSB_MCPU_HOSTS"), "LSB_MCPU_HOSTS"};
  const std::vector<Word> words = split_list(list);
  if (words.empty()) return std::nullopt;
  if (words.size() % 2 != 0) reject(list, "is not pairs of a host and its slots, as 'n1 4 n2 4'");

  Allocation allocation{"LSF job " + job};
  Allowance allowance(kMaxHosts, "hosts in a job");
  std::map<std::string, std::size_t> positions;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    for (Host& host : parse_hosts(words[i], allowance)) {
      const auto [position, is_new] = positions.emplace(identity(host), allocation.hosts.size());
      if (is_new) allocation.hosts.push_back(std::move(host));
      auto& slots = allocation.hosts[position->second].slots;
      slots = {slots.value.value_or(0) + parse_worker_count(words[i + 1]), list.source};
      if (slots.value > kMaxWorkersPerHost) reject(words[i], "has more slots than a host may have");
    }
  }
  return allocation;
}

}  // namespace platoon::config
