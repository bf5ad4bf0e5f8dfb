// Tests NetworkSearch with made-up hosts and results of probes.

#include <functional>

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "launcher/hosts/network/search.hpp"

namespace platoon::launcher {
namespace {

using Strings = std::vector<std::string>;
using Path = NetworkSearch::Path;
// The result of a probe; nothing for one that is never answered.
using World = std::function<std::optional<std::string>(const Path&)>;

std::vector<Interface> laptop() {
  return {{"lo", "127.0.0.1", 8},
          {"docker0", "172.17.0.1", 16},
          {"wlan0", "192.168.1.5", 24},
          {"eno1", "10.0.0.1", 24}};
}

HostNetwork remote(const std::vector<Interface>& real, const std::string& ssh = "9.9.9.9 5 ? 22") {
  HostNetwork host{false, {{"lo", "127.0.0.1", 8}, {"docker0", "172.17.0.1", 16, 10000}}, ssh};
  host.interfaces.insert(host.interfaces.end(), real.begin(), real.end());
  return host;
}

// Each host's interface and its way to the launcher, once the search is settled.
Strings settle(
    const std::vector<HostNetwork>& hosts, const World& world = [](const Path&) { return ""; }) {
  NetworkSearch search(hosts, laptop(), "");
  for (std::size_t path = 0; path < search.paths().size(); ++path) {
    if (const auto fault = world(search.paths()[path])) search.record(path, *fault);
  }
  if (search.unreachable_host()) return {"unreachable"};
  if (!search.hosts_are_settled()) return {"waiting"};
  Strings shown;
  for (const auto& [interface, launcher] : search.choices()) {
    shown.emplace_back(trim(join({interface.name, interface.address, launcher}, " ")));
  }
  return shown;
}

World where(const std::string& prefix, const std::optional<std::string>& fault) {
  return [=](const Path& path) { return path.target.address.starts_with(prefix) ? fault : ""; };
}

TEST_CASE("the workers of a single host meet on loopback") {
  CHECK(settle({{true, laptop()}}) == Strings{"lo 127.0.0.1"});
  CHECK(settle({remote({{"eth0", "10.0.0.2", 24}})}) == Strings{"lo 127.0.0.1 10.0.0.1"});
}

TEST_CASE("an address that two machines have, or that a laptop has elsewhere, is never dialled") {
  const NetworkSearch search({remote({{"a", "10.5.0.2", 24}}), remote({{"b", "10.5.0.3", 24}})},
                             laptop(), "");
  REQUIRE(search.paths().size() == 2);
  for (const Path& path : search.paths()) CHECK(path.target.address.starts_with("10.5."));
}

TEST_CASE("only a better network is waited for") {
  const std::vector hosts{remote({{"eth0", "10.5.0.2", 24, 1000}, {"ib0", "10.9.0.2", 24, 100000}}),
                          remote({{"ib1", "10.9.0.3", 24, 100000}, {"em1", "10.5.0.3", 24, 1000}})};
  CHECK(settle(hosts, where("10.5.", std::nullopt)) == Strings{"ib0 10.9.0.2", "ib1 10.9.0.3"});
  CHECK(settle(hosts, where("10.9.", std::nullopt)) == Strings{"waiting"});
  CHECK(settle(hosts, where("10.9.0.3", "refused")) == Strings{"eth0 10.5.0.2", "em1 10.5.0.3"});
  CHECK(settle(hosts, where("10.", "refused")) == Strings{"unreachable"});
}

TEST_CASE("a routed network needs no common subnet, and a VPN comes last") {
  const std::vector hosts{
      remote({{"tailscale0", "100.64.0.2", 32, 10000}, {"ens4", "10.1.0.2", 32}},
             "a 5 100.64.0.2 22"),
      remote({{"tailscale0", "100.64.0.3", 32, 10000}, {"ens5", "10.2.0.3", 32}},
             "a 5 100.64.0.3 22")};
  CHECK(settle(hosts) == Strings{"ens4 10.1.0.2", "ens5 10.2.0.3"});
  CHECK(settle(hosts, where("10.", "no route")) ==
        Strings{"tailscale0 100.64.0.2", "tailscale0 100.64.0.3"});
}

TEST_CASE("between equals, IPv4 wins and then the network of SSH") {
  const auto host = [](const std::string& n) {
    return remote({{"a", "fd00::" + n, 64}, {"a", "10.5.0." + n, 24}, {"b", "10.6.0." + n, 24}},
                  "x 5 10.6.0." + n + " 22");
  };
  CHECK(settle({host("2"), host("3")}) == Strings{"b 10.6.0.2", "b 10.6.0.3"});
  CHECK(settle({host("2"), host("3")}, where("10.", "no")) == Strings{"a fd00::2", "a fd00::3"});
}

TEST_CASE("all pairs are tried up to 32 hosts, and five peers a host beyond") {
  for (const std::size_t count : {32, 33, 250}) {
    std::vector<HostNetwork> hosts;
    for (std::size_t n = 0; n < count; ++n) {
      hosts.push_back(remote({{"eth0", "10.5.0." + std::to_string(n), 24}}));
    }
    const NetworkSearch search(hosts, {}, "");
    std::vector<std::size_t> callers(count);
    for (const Path& path : search.paths()) ++callers[path.to];
    CHECK(callers[0] == count - 1);
    for (std::size_t n = 1; n < count; ++n) CHECK(callers[n] == (count <= 32 ? count - 1 : 4));
  }
}

}  // namespace
}  // namespace platoon::launcher
