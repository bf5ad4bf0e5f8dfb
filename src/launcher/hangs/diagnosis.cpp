#include "launcher/hangs/diagnosis.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kGroupsNamed = 3;
constexpr std::size_t kLongestRankList = 40;

// The ranks that stand at one place.
struct RankGroup {
  std::vector<int> ranks;
  const RankStacks* first = nullptr;
};
using RankGroups = std::vector<RankGroup>;

class Diagnoser {
 public:
  Diagnoser(const JobStacks& job, Tense tense) : job_(job), is_past_(tense == Tense::past) {}

  Diagnosis run() {
    const RankGroups waiting =
        groups_of([](const RankStacks& one) { return one.position.waits(); });
    if (waiting.empty()) return {};
    diagnosis_.waits_in = waiting.back().first->position.place();
    RankGroups absent = absent_groups();
    if (!absent.empty()) {
      blame_absent(absent, waiting);
    } else if (!job_.lags.empty() && job_.lags.size() < job_.ranks.size()) {
      blame_lagging();
    } else if (job_.is_partial) {
      point_to_other_hosts(waiting);
    } else if (waiting.size() > 1 && !are_all_on_gpus()) {
      blame_odd_collective(waiting);
    } else {
      blame_nobody();
    }
    return diagnosis_;
  }

 private:
  // Their CPUs run ahead, so ranks that are stuck in one collective may wait on different lines.
  bool are_all_on_gpus() const {
    return std::ranges::all_of(job_.ranks, [](const auto& one) {
      return one.second.position.kind == Position::Kind::on_gpu;
    });
  }

  bool is_one_host() const {
    return job_.ranks.begin()->second.host == job_.ranks.rbegin()->second.host;
  }

  // The smallest group comes first.
  RankGroups groups_of(const auto& is_wanted) const {
    std::map<std::string, RankGroup> by_place;
    for (const auto& [rank, stacks] : job_.ranks) {
      if (!is_wanted(stacks)) continue;
      std::string key = stacks.ending + stacks.position.condition + stacks.position.place();
      // One function may make the call for several callers.
      for (const link::Frame& frame : stacks.position.frames) {
        if (stacks.position.waits()) key += fmt::format(" {}", frame.line);
      }
      RankGroup& group = by_place[key];
      group.ranks.push_back(rank);
      if (group.first == nullptr) group.first = &stacks;
    }
    RankGroups groups;
    for (auto& [place, group] : by_place) groups.push_back(std::move(group));
    std::ranges::sort(groups, {}, [](const RankGroup& group) {
      return std::pair(group.ranks.size(), group.ranks.front());
    });
    return groups;
  }

  // A rank that has ended or cannot be read is suspected only if no other is known to be away.
  RankGroups absent_groups() const {
    RankGroups groups = groups_of([](const RankStacks& one) {
      return one.position.kind == Position::Kind::away || one.is_unreachable;
    });
    if (groups.empty())
      groups = groups_of([](const RankStacks& one) { return !one.position.waits(); });
    std::stable_partition(groups.begin(), groups.end(), [this](const RankGroup& group) {
      return job_.lags.contains(group.ranks.front());
    });
    return groups;
  }

  void blame_absent(const RankGroups& absent, const RankGroups& waiting) {
    for (const RankGroup& group : absent)
      std::ranges::copy(group.ranks, std::back_inserter(diagnosis_.blamed));
    diagnosis_.text = list(absent, [this](const RankGroup& group) { return absence_of(group); }) +
                      "; " + waiting_for_blamed(waiting);
  }

  void blame_lagging() {
    for (const auto& [rank, lag] : job_.lags) diagnosis_.blamed.push_back(rank);
    const auto& [first, lag] = *job_.lags.begin();
    const RankGroups others = groups_of([this](const RankStacks& one) {
      return std::ranges::none_of(
          job_.lags, [&](const auto& entry) { return &job_.ranks.at(entry.first) == &one; });
    });
    diagnosis_.waits_in = others.back().first->position.place();
    diagnosis_.text = fmt::format(
        "{} {} begun {} of the {} that others have, and {} in {}; {}", name(diagnosis_.blamed),
        is_past_                        ? "had"
        : diagnosis_.blamed.size() == 1 ? "has"
                                        : "have",
        lag.count, count_of(lag.most, "collective"), to_be(diagnosis_.blamed.size()),
        job_.ranks.at(first).position.place(), waiting_for_blamed(others));
    if (!is_one_host() && job_.ranks.at(first).position.kind == Position::Kind::on_gpu) {
      diagnosis_.text += "; if its GPU is not slow or stuck, check the network";
    }
  }

  void blame_odd_collective(const RankGroups& waiting) {
    if (waiting.front().ranks.size() < waiting.back().ranks.size())
      diagnosis_.blamed = waiting.front().ranks;
    diagnosis_.text =
        fmt::format("the ranks {} in different collectives: {}", to_wait(2),
                    list(waiting, [&](const RankGroup& group) {
                      return name(group.ranks) + " in " + distinct_place(group, waiting);
                    }));
  }

  // Not even the smaller of two groups is odd, since most ranks are out of sight.
  void point_to_other_hosts(const RankGroups& waiting) {
    diagnosis_.text = fmt::format(
        "{}; no rank here {} away, so one on another host may be stuck or slow; look there",
        list(waiting,
             [&](const RankGroup& group) {
               return fmt::format("{} {} in {}", name(group.ranks), to_wait(group.ranks.size()),
                                  distinct_place(group, waiting));
             }),
        is_past_ ? "stayed" : "stays");
  }

  void blame_nobody() {
    if (job_.ranks.size() == 1) return;
    diagnosis_.text = fmt::format(
        "all {} ranks {} in {}, and none {} away; check {}that they pass the same sizes and groups",
        job_.ranks.size(), to_wait(2), diagnosis_.waits_in, is_past_ ? "stayed" : "stays",
        is_one_host() ? "" : "the network between the hosts, as with `platoon doctor`, and ");
  }

  std::string absence_of(const RankGroup& group) const {
    const RankStacks& first = *group.first;
    const std::string subject = name(group.ranks);
    const char* is = to_be(group.ranks.size());
    if (!first.ending.empty()) return subject + " " + first.ending;
    if (first.is_unreachable)
      return fmt::format("{} {} on a host that does not answer", subject, is);
    const Position& position = first.position;
    if (position.kind == Position::Kind::unknown) {
      return fmt::format("{} could not be read{}", subject,
                         position.condition.empty() ? "" : " (" + position.condition + ")");
    }
    const std::string place = position.place();
    return fmt::format("{} {} in {}{}", subject, is, place.empty() ? "no collective" : place,
                       position.condition.empty() ? "" : ", " + position.condition);
  }

  std::string waiting_for_blamed(const RankGroups& waiting) const {
    std::size_t count = 0;
    for (const RankGroup& group : waiting) count += group.ranks.size();
    const bool is_rest = !job_.is_partial && count + diagnosis_.blamed.size() == job_.ranks.size();
    const std::string subject = count == 1 ? describe_ranks(waiting.front().ranks)
                                : is_rest  ? fmt::format("the other {}", count)
                                           : count_of(count, "other");
    std::vector<std::string> places;
    for (auto group = waiting.rbegin(); group != waiting.rend(); ++group) {
      if (places.size() < kGroupsNamed) places.push_back(distinct_place(*group, waiting));
    }
    return fmt::format("{} {} for {} in {}", subject, to_wait(count),
                       diagnosis_.blamed.size() == 1 ? "it" : "them", join(places, " and "));
  }

  // The place, with the caller that sets it apart if another group has the same.
  static std::string distinct_place(const RankGroup& group, const RankGroups& all) {
    const Position& own = group.first->position;
    for (const RankGroup& other : all) {
      const Position& twin = other.first->position;
      if (&other == &group || twin.place() != own.place()) continue;
      const auto caller =
          std::ranges::mismatch(own.frames, twin.frames, {}, &link::Frame::line, &link::Frame::line)
              .in1;
      if (caller != own.frames.end()) return own.place() + " from " + describe_frame(*caller);
    }
    return own.place();
  }

  static std::string list(const RankGroups& groups, const auto& describe) {
    std::vector<std::string> parts;
    std::size_t left_out = 0;
    for (const RankGroup& group : groups) {
      if (parts.size() < kGroupsNamed) {
        parts.push_back(describe(group));
      } else {
        left_out += group.ranks.size();
      }
    }
    if (left_out > 0) parts.push_back(fmt::format("{} more elsewhere", left_out));
    return join(parts, "; ");
  }

  std::string name(const std::vector<int>& ranks) const {
    std::set<std::string> hosts;
    for (const int rank : ranks) hosts.insert(job_.ranks.at(rank).host);
    return ranks_on_hosts(ranks, {hosts.begin(), hosts.end()});
  }

  const char* to_be(std::size_t count) const {
    return count == 1 ? (is_past_ ? "was" : "is") : (is_past_ ? "were" : "are");
  }
  const char* to_wait(std::size_t count) const {
    return is_past_ ? "waited" : count == 1 ? "waits" : "wait";
  }

  const JobStacks& job_;
  bool is_past_;
  Diagnosis diagnosis_;
};

}  // namespace

Diagnosis diagnose(const JobStacks& job, Tense tense) { return Diagnoser(job, tense).run(); }

std::string ranks_on_hosts(const std::vector<int>& ranks, const std::vector<std::string>& hosts) {
  std::string list = describe_ranks(ranks);
  if (list.size() > kLongestRankList) {
    list = fmt::format("{}, ... ({} in all)", list.substr(0, list.rfind(',', kLongestRankList)),
                       ranks.size());
  }
  return list + " on " + (hosts.size() == 1 ? hosts.front() : count_of(hosts.size(), "host"));
}

}  // namespace platoon::launcher
