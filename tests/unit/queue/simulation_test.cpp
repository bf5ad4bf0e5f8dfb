// Seeded workloads against the rules in simulated_lab.hpp.

#include <cstdlib>

#include <doctest/doctest.h>

#include "simulated_lab.hpp"

namespace platoon::launcher {
namespace {

TEST_CASE("mixed workloads have no double booking, deadlock or starvation, and keep their order") {
  const char* full = std::getenv("PLATOON_TEST_FULL");
  const int workloads = full != nullptr && std::string(full) == "1" ? FULL_WORKLOADS : 100;
  LabTally tally;
  for (int seed = 0; seed < workloads; ++seed) {
    Dice dice(seed);
    const Workload work = random_workload(dice);
    const std::string broken = play(work, dice, tally);
    if (!broken.empty()) FAIL("seed ", seed, ": ", broken);
  }
  for (const int count : {tally.runs_on_several_hosts, tally.races_lost, tally.runs_lost,
                          tally.passes, tally.waits_past_patience, tally.endless_runs}) {
    CHECK(count > workloads / 10);
  }
}

}  // namespace
}  // namespace platoon::launcher
