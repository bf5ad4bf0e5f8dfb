#include "collectives/common/rank_map.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.hpp"

namespace platoon::collectives {

int index_of(int rank, const std::vector<int>& members) {
  return static_cast<int>(std::find(members.begin(), members.end(), rank) - members.begin());
}

RankMap::RankMap(const JobHandle& job)
    : rank_(job.rank()), hosts_(job.hosts()), participants_(job.participants()) {
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    host_of_.insert(host_of_.end(), hosts_[host].workers, static_cast<int>(host));
  }
  const int here = host_of_.at(rank_);
  first_local_ =
      static_cast<int>(std::find(host_of_.begin(), host_of_.end(), here) - host_of_.begin());
  local_size_ = hosts_[here].workers;
  if (participants_.empty()) {
    participants_.resize(size());
    std::iota(participants_.begin(), participants_.end(), 0);
  }
  for (const int rank : participants_) local_participants_ += static_cast<int>(is_local(rank));
}

std::string RankMap::describe(int rank) const { return describe(std::vector{rank}); }

std::string RankMap::describe(const std::vector<int>& ranks) const {
  std::map<int, std::vector<int>> by_host;
  for (const int rank : ranks) by_host[host_of(rank)].push_back(rank);
  std::vector<std::string> parts;
  parts.reserve(by_host.size());
  for (const auto& [host, there] : by_host) {
    parts.push_back(describe_ranks(there) + " on " + hosts_[host].name);
  }
  return join(parts, "; ");
}

}  // namespace platoon::collectives
