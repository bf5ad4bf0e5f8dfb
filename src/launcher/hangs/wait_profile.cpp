#include "launcher/hangs/wait_profile.hpp"

#include <algorithm>

namespace platoon::launcher {
namespace {

using Tally = std::map<std::string, int>;

Tally::value_type commonest(const Tally& tally) {
  if (tally.empty()) return {};
  return *std::ranges::max_element(tally, {}, &Tally::value_type::second);
}

}  // namespace

std::map<int, WaitProfile> profile_waits(const std::vector<JobStacks>& readings) {
  std::map<int, WaitProfile> profiles;
  if (readings.empty()) return profiles;
  for (const auto& [rank, unused] : readings.front().ranks) {
    Tally operations;
    Tally places;
    int known = 0;
    int waiting = 0;
    for (const JobStacks& job : readings) {
      const Position& position = job.ranks.at(rank).position;
      if (position.kind == Position::Kind::unknown) continue;
      ++known;
      waiting += position.waits() ? 1 : 0;
      ++(position.waits() ? operations[position.operation] : places[position.place()]);
    }
    if (known == 0) continue;
    const auto [place, count] = commonest(places);
    profiles[rank] = {commonest(operations).first, 100 * waiting / known, place,
                      100 * count / known,
                      readings.front().lags.contains(rank) && readings.back().lags.contains(rank)};
  }
  return profiles;
}

}  // namespace platoon::launcher
