#include "launcher/hangs/job_stacks.hpp"

#include <algorithm>
#include <optional>

namespace platoon::launcher {

void JobStacks::settle_gpu_waits() {
  using enum Position::Kind;
  const auto count = [this](Position::Kind kind) {
    return std::ranges::count(ranks, kind,
                              [](const auto& one) { return one.second.position.kind; });
  };
  if (count(in_collective) < count(on_gpu)) return;
  for (auto& [rank, stacks] : ranks) {
    Position& position = stacks.position;
    if (position.kind != on_gpu) continue;
    position.kind = away;
    position.computes = true;
    if (position.condition.empty()) position.condition = "using its GPU";
  }
}

void JobStacks::take_counts(const std::map<std::string, std::vector<link::CollectiveCount>>& counts,
                            const std::map<std::string, std::string>& addresses) {
  std::multimap<int, int> ranks_by_pid;
  for (const auto& [rank, stacks] : ranks) {
    for (const link::ProcessStacks& process : stacks.processes)
      ranks_by_pid.emplace(process.pid, rank);
  }
  // NCCL may name a host by an address on another network, and then only a unique pid will do.
  const auto rank_of = [&](const link::CollectiveCount& count,
                           const std::string& teller) -> std::optional<int> {
    const auto [first, last] = ranks_by_pid.equal_range(count.pid);
    if (!count.address.empty() && !addresses.contains(count.address)) {
      return std::distance(first, last) == 1 ? std::optional(first->second) : std::nullopt;
    }
    const std::string& host = count.address.empty() ? teller : addresses.at(count.address);
    const auto found = std::find_if(
        first, last, [&](const auto& one) { return ranks.at(one.second).host == host; });
    return found == last ? std::nullopt : std::optional(found->second);
  };

  std::map<std::string, std::uint64_t> most;
  for (const auto& [host, told] : counts) {
    for (const link::CollectiveCount& count : told) {
      most[count.group] = std::max(most[count.group], count.count);
      // The flight recorder is not read each time, so it must not seem to move the sum.
      if (!count.address.empty()) collectives += count.count;
    }
  }
  for (const auto& [host, told] : counts) {
    for (const link::CollectiveCount& count : told) {
      const std::optional<int> rank = rank_of(count, host);
      if (rank && count.count < most[count.group]) lags[*rank] = {count.count, most[count.group]};
    }
  }
}

}  // namespace platoon::launcher
