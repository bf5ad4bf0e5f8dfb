// Which GPUs a job gets of those that are open to it.

#include "launcher/queue/demand.hpp"

#include <algorithm>
#include <numeric>

#include <doctest/doctest.h>

namespace platoon::launcher {
namespace {

using Counts = std::vector<int>;  // of GPUs, by host

Demand demand_of(int total, const Counts& free) {
  Demand demand{.total = total};
  for (int host = 0; host < std::ssize(free); ++host) {
    GpuKeys gpus(free[host]);
    std::iota(gpus.begin(), gpus.end(), 0);
    demand.offers.push_back({LinkId{host}, gpus});
  }
  return demand;
}

// Empty if the demand cannot be met.
Counts counts_for(const Demand& demand) {
  const std::optional<Shares> shares = meet(demand, any_gpu);
  if (!shares) return {};
  Counts counts(demand.offers.size());
  for (const auto& [host, gpus] : *shares)
    counts[static_cast<int>(host)] = static_cast<int>(gpus.size());
  return counts;
}

// Steps through every list of counts up to `most`, and returns false after the last.
bool advance(Counts& counts, const Counts& most) {
  for (std::size_t host = 0; host < counts.size(); ++host) {
    if (++counts[host] <= most[host]) return true;
    counts[host] = 0;
  }
  return false;
}

// The hosts used, the spread of the shares, and for equal shares the size of those hosts.
std::tuple<int, int, int> cost_of(const Counts& taken, const Counts& free) {
  int hosts = 0;
  int least = 100;
  int most = 0;
  int room = 0;
  for (std::size_t host = 0; host < taken.size(); ++host) {
    if (taken[host] == 0) continue;
    ++hosts;
    least = std::min(least, taken[host]);
    most = std::max(most, taken[host]);
    room += free[host];
  }
  return {hosts, most - least, most == least ? room : 0};
}

TEST_CASE("a job gets the fewest hosts, equal shares, and the hosts with the least to spare") {
  CHECK(counts_for(demand_of(2, {8, 1, 2, 3})) == Counts{0, 0, 2, 0});
  CHECK(counts_for(demand_of(8, {7, 4, 2, 5})) == Counts{0, 4, 0, 4});
  CHECK(counts_for(demand_of(8, {7, 1, 2})) == Counts{6, 0, 2});
  CHECK(counts_for(demand_of(1, {2, 2})) == Counts{1, 0});
  CHECK(counts_for(demand_of(5, {2, 2})).empty());
  CHECK(counts_for(demand_of(1, {})).empty());
}

TEST_CASE("no other choice of GPUs is better") {
  const Counts largest{4, 4, 3, 2};
  Counts free(largest.size());
  while (advance(free, largest)) {
    std::map<int, std::tuple<int, int, int>> best;  // by total
    Counts taken(free.size());
    while (advance(taken, free)) {
      const auto cost = cost_of(taken, free);
      auto& known = best.try_emplace(std::reduce(taken.begin(), taken.end()), cost).first->second;
      known = std::min(known, cost);
    }
    for (const auto& [total, cost] : best) {
      const Counts counts = counts_for(demand_of(total, free));
      REQUIRE(std::reduce(counts.begin(), counts.end()) == total);
      REQUIRE(cost_of(counts, free) == cost);
    }
    REQUIRE(counts_for(demand_of(best.rbegin()->first + 1, free)).empty());
  }
}

TEST_CASE("a job takes the open GPUs in the order of its offer") {
  const Demand demand{.offers = {{LinkId{0}, {7, 3, 5, 1}}}, .total = 2};
  const auto but_3 = [](LinkId, link::GpuKey gpu) { return gpu != 3; };
  CHECK(meet(demand, but_3) == Shares{{LinkId{0}, {7, 5}}});
}

TEST_CASE("a run that needs one host is not split") {
  Demand demand = demand_of(4, {3, 3});
  demand.needs_one_host = true;
  CHECK(counts_for(demand).empty());
  demand.total = 3;
  CHECK(counts_for(demand) == Counts{3, 0});
}

TEST_CASE("without a total each host gives its least and up to its most") {
  Demand demand = demand_of(0, {4, 2});
  demand.least_hosts = 2;
  for (Demand::Offer& offer : demand.offers) std::tie(offer.least, offer.most) = std::pair(2, 3);
  CHECK(demand.size() == 4);
  CHECK(counts_for(demand) == Counts{3, 2});
  CHECK(!meet(demand, [](LinkId, link::GpuKey gpu) { return gpu != 0; }));
  demand.offers.pop_back();
  CHECK(counts_for(demand).empty());
  demand.least_hosts = 1;
  CHECK(counts_for(demand) == Counts{3});
}

}  // namespace
}  // namespace platoon::launcher
