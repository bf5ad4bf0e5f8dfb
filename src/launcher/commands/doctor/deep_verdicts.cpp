#include "launcher/commands/doctor/deep_verdicts.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include <fmt/core.h>

namespace platoon::launcher::doctor {
namespace {

constexpr double kSlowFactor = 2;

// The upper quartile and not the median, since one slow host of three is in two pairs of three.
double usual_speed(std::vector<double> speeds) {
  std::ranges::sort(speeds, std::greater());
  return speeds.empty() ? 0 : speeds[(speeds.size() - 1) / 4];
}

double usual_bandwidth(const std::vector<PairResult>& results) {
  std::vector<double> speeds;
  for (const PairResult& result : results) {
    if (!result.has_failed()) speeds.push_back(result.gb_per_s);
  }
  return usual_speed(speeds);
}

// Those that have done well with some partner.
std::set<HostId> good_hosts(const std::vector<PairResult>& results) {
  const double usual = usual_bandwidth(results);
  std::set<HostId> good;
  for (const PairResult& result : results) {
    if (!result.has_failed() && kSlowFactor * result.gb_per_s >= usual)
      good.insert({result.pair.first, result.pair.second});
  }
  return good;
}

Problem deep_problem(std::string what, std::string fix) {
  return {Problem::Code::unfit_host, std::move(what), std::move(fix)};
}

// `lead` says who is to blame, and `result` what has happened.
Problem pair_problem(const std::string& lead, const PairResult& result, double usual) {
  if (result.is_wrong) {
    return deep_problem(lead + " gave wrong results",
                        "test the memory, GPUs and network card, and use --exclude until then");
  }
  if (result.has_failed()) {
    return deep_problem(lead + " failed: " + result.failure,
                        "see that Platoon is installed there at the same path as here, and that "
                        "`platoon bench` runs");
  }
  return deep_problem(fmt::format("{} are slow: {:.3g} GB/s, where other pairs reach {:.3g}", lead,
                                  result.gb_per_s, usual),
                      "check the link's speed and errors, and what else runs there");
}

}  // namespace

std::vector<HostPair> first_round(const std::vector<HostId>& hosts) {
  std::vector<HostPair> pairs;
  for (std::size_t at = 0; at < hosts.size(); at += 2)
    pairs.push_back({hosts[at], hosts[(at + 1) % hosts.size()]});
  return pairs;
}

std::vector<HostPair> second_round(const std::vector<HostId>& hosts,
                                   const std::vector<PairResult>& results) {
  if (hosts.size() < 2) return {};
  const std::set<HostId> good = good_hosts(results);
  std::set<std::pair<HostId, HostId>> met;
  for (const PairResult& result : results) {
    met.emplace(result.pair.first, result.pair.second);
    met.emplace(result.pair.second, result.pair.first);
  }
  std::vector<HostId> in_turn = hosts;
  std::ranges::stable_sort(in_turn, {}, [&](HostId host) { return good.contains(host); });
  std::map<HostId, int> uses;
  std::vector<HostPair> pairs;
  for (const HostId host : in_turn) {
    if (uses[host] > 0) continue;
    const HostId partner = *std::ranges::min_element(hosts, {}, [&](HostId other) {
      return std::tuple(other == host, !good.contains(other), met.contains({host, other}),
                        uses[other]);
    });
    ++uses[host];
    ++uses[partner];
    pairs.push_back({host, partner});
  }
  return pairs;
}

Verdicts judge_devices(const std::vector<DeviceResult>& results) {
  std::map<std::string, std::vector<double>> speeds;
  for (const DeviceResult& result : results) {
    if (result.is_correct && result.seconds > 0) speeds[result.model].push_back(1 / result.seconds);
  }
  std::map<std::string, double> usual;
  for (const auto& [model, all] : speeds) usual[model] = usual_speed(all);
  Verdicts verdicts;
  for (const DeviceResult& result : results) {
    const double slowdown = result.seconds * usual[result.model];
    if (!result.is_correct) {
      verdicts.emplace(result.host, deep_problem(result.device + " has computed a wrong result",
                                                 "do not train on it; name other devices with -D"));
    } else if (slowdown > kSlowFactor) {
      verdicts.emplace(
          result.host,
          deep_problem(
              fmt::format("{} is slow: it takes {:.1f} times as long as others of its model",
                          result.device, slowdown),
              "check its temperature, its power limit, and what else runs on it"));
    }
  }
  return verdicts;
}

Verdicts judge_pairs(const IdVector<HostId, std::string>& names,
                     const std::vector<PairResult>& results) {
  const std::set<HostId> good = good_hosts(results);
  const double usual = usual_bandwidth(results);
  // Hosts that have done badly even with a partner that does well with others.
  std::map<HostId, const PairResult*> blamed;
  for (const PairResult& result : results) {
    for (const HostId host : {result.pair.first, result.pair.second}) {
      const HostId partner = result.pair.partner_of(host);
      if (good.contains(host) || (partner != host && !good.contains(partner))) continue;
      if (!blamed.contains(host) || result.has_failed()) blamed[host] = &result;
    }
  }
  Verdicts verdicts;
  for (const auto& [host, result] : blamed)
    verdicts.emplace(host, pair_problem("its collectives", *result, usual));
  for (const PairResult& result : results) {
    const auto [first, second] = result.pair;
    if (blamed.contains(first) || blamed.contains(second)) continue;
    // One slow run between two good hosts is no evidence, but one failure is.
    if (good.contains(first) && !result.has_failed()) continue;
    for (const HostId host : {first, second}) {
      if (verdicts.contains(host)) continue;
      const std::string lead = fmt::format("it or {} is at fault: their collectives",
                                           names[result.pair.partner_of(host)]);
      verdicts.emplace(host, pair_problem(lead, result, usual));
    }
  }
  return verdicts;
}

}  // namespace platoon::launcher::doctor
