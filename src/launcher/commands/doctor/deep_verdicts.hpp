#pragma once

// Which hosts `platoon doctor --deep` pairs, and whom it blames for the results. A bad pair has two
// suspects, so the second round gives each a partner that has done well. This does no I/O.

#include <map>
#include <string>
#include <vector>

#include "base/problem.hpp"
#include "launcher/ids.hpp"

namespace platoon::launcher::doctor {

struct DeviceResult {
  HostId host{};
  std::string device;
  std::string model;
  bool is_correct = false;
  double seconds = 0;  // for one run of the computation
};

// A job's only host is paired with itself.
struct HostPair {
  HostId first{};
  HostId second{};

  bool has(HostId host) const { return host == first || host == second; }
  HostId partner_of(HostId host) const { return host == first ? second : first; }
  bool operator==(const HostPair&) const = default;
};

struct PairResult {
  HostPair pair;
  double gb_per_s = 0;
  bool is_wrong = false;
  std::string failure;  // the job's report, if it has failed

  bool has_failed() const { return is_wrong || !failure.empty(); }
};

std::vector<HostPair> first_round(const std::vector<HostId>& hosts);
std::vector<HostPair> second_round(const std::vector<HostId>& hosts,
                                   const std::vector<PairResult>& results);

using Verdicts = std::multimap<HostId, Problem>;
Verdicts judge_devices(const std::vector<DeviceResult>& results);
Verdicts judge_pairs(const IdVector<HostId, std::string>& names,
                     const std::vector<PairResult>& results);

}  // namespace platoon::launcher::doctor
