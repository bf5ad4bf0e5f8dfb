#include "launcher/job/report/stall_report.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kGroupsShown = 12;
constexpr std::size_t kStatesShown = 4;

std::string describe(const link::ProcessState& process) {
  const std::string where = process.waits_in.empty() ? "" : " in " + process.waits_in;
  switch (process.state) {
    case 'R':
      return process.name + " running";
    case 'D':
      return process.name + " stuck in the kernel" + where;
    case 'T':
      return process.name + " stopped by a signal";
    case 't':
      return process.name + " stopped by a debugger";
    case 'Z':
      return process.name + " dead";
    default:
      return process.name + " asleep" + where;
  }
}

// The worker first, and then its descendants, counted where they are alike.
std::string state_of(const Roster::Worker& worker) {
  if (worker.processes.empty()) return worker.status ? worker.status->describe() : "unknown";
  std::vector<std::string> states;
  std::map<std::string, int> counts;
  for (const link::ProcessState& process : worker.processes) {
    const std::string state = describe(process);
    if (++counts[state] == 1) states.push_back(state);
  }
  for (std::string& state : states) {
    if (counts[state] > 1) state += fmt::format(" ({} times)", counts[state]);
  }
  if (states.size() > kStatesShown) {
    states.resize(kStatesShown);
    states.emplace_back("...");
  }
  return join(states, ", ");
}

std::string where_are(const std::vector<int>& ranks, const Roster& roster) {
  std::set<std::string> hosts;
  for (const int rank : ranks) hosts.insert(roster.host_of(rank).name);
  const std::string pid =
      ranks.size() == 1 ? fmt::format(" (pid {})", roster.process(ranks.front()).pid) : "";
  return fmt::format("{} on {}{}", describe_processes(ranks, roster),
                     hosts.size() == 1 ? *hosts.begin() : count_of(hosts.size(), "host"), pid);
}

}  // namespace

std::string describe_processes(std::vector<int> ranks, const Roster& roster) {
  if (!roster.is_controller(ranks.back())) return describe_ranks(ranks);
  ranks.pop_back();
  return ranks.empty() ? "the controller" : describe_ranks(ranks) + " and the controller";
}

std::vector<std::string> describe_stall(const Roster& roster) {
  std::vector<std::string> lines;
  std::map<std::uint64_t, std::vector<int>> ranks_by_progress;
  for (int rank = 0; rank < std::ssize(roster.workers); ++rank) {
    ranks_by_progress[roster.workers[rank].operations].push_back(rank);
  }
  const std::uint64_t most = ranks_by_progress.rbegin()->first;
  for (const auto& [operations, ranks] : ranks_by_progress) {
    if (operations == most || lines.size() == kGroupsShown) break;
    lines.push_back(fmt::format("lagging: {}, with {} of the {} that others have entered",
                                describe_ranks(ranks), operations, count_of(most, "collective")));
  }

  std::map<std::string, std::vector<int>> ranks_by_state;
  for (int rank = 0; rank < roster.processes(); ++rank) {
    ranks_by_state[state_of(roster.process(rank))].push_back(rank);
  }
  // The odd one out is the likely culprit, so it comes first.
  std::vector<std::pair<std::string, std::vector<int>>> groups(ranks_by_state.begin(),
                                                               ranks_by_state.end());
  std::ranges::sort(groups, {}, [](const auto& group) {
    return std::pair(group.second.size(), group.second.front());
  });
  for (std::size_t i = 0; i < std::min(groups.size(), kGroupsShown); ++i) {
    lines.push_back(fmt::format("{}: {}", where_are(groups[i].second, roster), groups[i].first));
  }
  if (groups.size() > kGroupsShown) lines.emplace_back("job.json has the state of the others");
  return lines;
}

}  // namespace platoon::launcher
