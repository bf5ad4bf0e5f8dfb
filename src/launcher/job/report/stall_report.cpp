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
std::string state_of(const Roster::Process& worker) {
  if (worker.tree.empty()) return worker.status ? worker.status->describe() : "unknown";
  if (!worker.place.empty()) return worker.place;
  std::vector<std::string> states;
  std::map<std::string, int> counts;
  for (const link::ProcessState& process : worker.tree) {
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

std::string where_are(const std::vector<ProcessId>& ids, const Roster& roster) {
  std::set<std::string> hosts;
  for (const ProcessId id : ids) hosts.insert(roster.names[roster.processes[id].host]);
  const std::string pid =
      ids.size() == 1 ? fmt::format(" (pid {})", roster.processes[ids.front()].pid) : "";
  return fmt::format("{} on {}{}", describe_processes(ids, roster),
                     hosts.size() == 1 ? *hosts.begin() : count_of(hosts.size(), "host"), pid);
}

}  // namespace

std::string describe_processes(const std::vector<ProcessId>& ids, const Roster& roster) {
  std::vector<int> ranks;
  for (const ProcessId id : ids) {
    if (const auto rank = roster.processes[id].rank()) ranks.push_back(*rank);
  }
  if (ranks.empty()) return "the controller";
  return describe_ranks(ranks) + (ranks.size() < ids.size() ? " and the controller" : "");
}

std::vector<std::string> describe_stall(const Roster& roster) {
  std::vector<std::string> lines;
  std::map<std::uint64_t, std::vector<int>> ranks_by_progress;
  for (const int rank : roster.ranks()) {
    ranks_by_progress[roster.worker(rank).operations].push_back(rank);
  }
  const std::uint64_t most = ranks_by_progress.rbegin()->first;
  for (const auto& [operations, ranks] : ranks_by_progress) {
    if (operations == most || lines.size() == kGroupsShown) break;
    lines.push_back(fmt::format("lagging: {}, with {} of the {} that others have entered",
                                describe_ranks(ranks), operations, count_of(most, "collective")));
  }

  std::map<std::string, std::vector<ProcessId>> by_state;
  for (const Roster::Process& process : roster.processes)
    by_state[state_of(process)].push_back(process.id);
  // The odd one out is the likely cause, so it comes first.
  std::vector<std::pair<std::string, std::vector<ProcessId>>> groups(by_state.begin(),
                                                                     by_state.end());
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
