#include "launcher/hosts/network/search.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxCandidates = 16;

Interface loopback() { return {"lo", "127.0.0.1", 8}; }

// False for loopback and for the interfaces of containers, virtual machines and VPNs, whose stated
// speed means nothing.
bool is_real(const Interface& interface) {
  constexpr std::string_view kPrefixes[] = {"docker", "podman", "virbr",  "br-",     "lxc",
                                            "lxd",    "cni",    "cali",   "flannel", "tun",
                                            "wg",     "zt",     "cilium", "kube",    "tailscale"};
  return !interface.is_loopback() && std::ranges::none_of(kPrefixes, [&](std::string_view prefix) {
    return interface.name.starts_with(prefix);
  });
}

// A field of SSH_CONNECTION: 0 is the client's address, and 2 the server's.
std::string ssh_field(const HostNetwork& host, std::size_t field) {
  std::vector<std::string> fields = split(host.ssh_connection, ' ');
  fields.resize(4);
  return fields[field];
}

// Identifies a machine, which two host names may share.
std::string all_addresses(const HostNetwork& host) {
  std::string text;
  for (const Interface& interface : host.interfaces) text += interface.address + " ";
  return text;
}

// The hosts that `host` probes. A small job probes all pairs. A large one probes the first host,
// which every worker dials, the neighbours in a ring, and two that are likely to be in other racks.
std::set<int> peers_of(int host, int count) {
  std::set<int> peers{0};
  if (count <= NetworkSearch::kAllPairsUpTo) {
    for (int peer = 0; peer < count; ++peer) peers.insert(peer);
  }
  for (const int step : {1, count - 1, count / 3, count / 2}) peers.insert((host + step) % count);
  peers.erase(host);
  return peers;
}

// Whether `host` should probe this address of the launcher. On the host's network, a laptop's
// private address may belong to some other machine.
bool may_reach(const HostNetwork& host, const Interface& launcher) {
  if (launcher.is_loopback()) return false;
  bool shares_subnet = false;
  for (const Interface& own : host.interfaces) {
    // Only another name of the launcher's machine has its real address.
    if (own.address == launcher.address) return is_real(launcher);
    shares_subnet |= own.subnet_holds(launcher.address);
  }
  return shares_subnet || launcher.address == ssh_field(host, 0) ||
         (host.ssh_connection.empty() && is_real(launcher));
}

}  // namespace

NetworkSearch::NetworkSearch(std::vector<HostNetwork> hosts, const std::vector<Interface>& launcher,
                             const std::string& wanted)
    : hosts_(std::move(hosts)), candidates_(hosts_.size()), best_(hosts_.size(), loopback()) {
  list_candidates(wanted);
  list_paths(launcher);
  choose_best();
}

void NetworkSearch::list_candidates(const std::string& wanted) {
  if (hosts_.size() == 1 && wanted.empty()) return candidates_[0].push_back({loopback()});
  std::set<std::string> machines;
  std::map<std::string, std::set<const std::string*>> holders;
  for (const HostNetwork& host : hosts_) {
    const std::string* machine = &*machines.insert(all_addresses(host)).first;
    for (const Interface& interface : host.interfaces) holders[interface.address].insert(machine);
  }
  const std::optional<Interface> subnet = parse_subnet(wanted);
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    std::vector<Candidate>& candidates = candidates_[host];
    for (const Interface& interface : hosts_[host].interfaces) {
      const bool is_wanted = subnet ? subnet->subnet_holds(interface.address)
                                    : wanted.empty() || interface.name == wanted;
      // An address that two machines have, as loopback's and docker0's, leads to neither.
      if (!is_wanted || holders[interface.address].size() > 1) continue;
      candidates.push_back({interface, interface.address == ssh_field(hosts_[host], 2)});
    }
    std::ranges::stable_sort(candidates, std::greater(), [](const Candidate& candidate) {
      return std::pair(candidate.carries_ssh, is_real(candidate.interface));
    });
    if (candidates.size() > kMaxCandidates) candidates.resize(kMaxCandidates);
    if (!candidates.empty()) continue;
    const auto real = std::ranges::find_if(hosts_[host].interfaces, is_real);
    candidates.push_back({.interface = real != hosts_[host].interfaces.end() ? *real : loopback(),
                          .is_guess = true});
  }
}

void NetworkSearch::list_paths(const std::vector<Interface>& launcher) {
  const int count = static_cast<int>(hosts_.size());
  for (int from = 0; from < count; ++from) {
    for (const int to : peers_of(from, count)) {
      for (int index = 0; index < std::ssize(candidates_[to]); ++index) {
        if (candidates_[to][index].is_guess) continue;
        ++candidates_[to][index].untried;
        paths_.push_back({from, to, candidates_[to][index].interface});
        candidate_of_.push_back(index);
      }
    }
    for (const Interface& target : launcher) {
      if (hosts_[from].is_local || !may_reach(hosts_[from], target)) continue;
      paths_.push_back({from, kLauncher, target});
      candidate_of_.push_back(-1);
    }
  }
  untried_ = paths_.size();
}

void NetworkSearch::record(std::size_t path, std::string fault) {
  Path& tried = paths_[path];
  if (tried.fault) return;
  const bool works = fault.empty();
  tried.fault = std::move(fault);
  --untried_;
  if (tried.to == kLauncher) return;
  Candidate& candidate = candidates_[tried.to][candidate_of_[path]];
  --candidate.untried;
  const bool is_best = candidate.interface.address == best_[tried.to].address;
  if (works) {
    untried_on_best_ -= is_best ? 1 : 0;
  } else if (!candidate.failed_path) {
    candidate.failed_path = path;
    // Choosing anew looks at every host, so do it only when the best network has failed.
    if (is_best) choose_best();
  }
}

// Each host's address that goes best with `anchor`. Routed networks share no subnet.
NetworkSearch::Assignment NetworkSearch::assign_around(const Interface& anchor) const {
  const auto merit = [&](const Candidate& candidate) {
    const Interface& own = candidate.interface;
    return std::tuple(!candidate.is_ruled_out(), own.is_ipv6() == anchor.is_ipv6(), is_real(own),
                      own.address == anchor.address, anchor.subnet_holds(own.address), own.megabits,
                      own.name == anchor.name);
  };
  Assignment assignment;
  for (const std::vector<Candidate>& candidates : candidates_) {
    assignment.push_back(&*std::ranges::max_element(candidates, {}, merit));
  }
  return assignment;
}

bool NetworkSearch::is_unreachable(int host) const {
  return std::ranges::all_of(candidates_[host], &Candidate::is_ruled_out);
}

void NetworkSearch::choose_best() {
  for (int host = 0; host < std::ssize(hosts_) && !unreachable_; ++host) {
    if (is_unreachable(host)) unreachable_ = host;
  }

  const auto merit = [](const Assignment& assignment) {
    const Interface& anchor = assignment.front()->interface;
    int real = 0, slowest = std::numeric_limits<int>::max(), near = 0, by_ssh = 0;
    for (const Candidate* candidate : assignment) {
      real += is_real(candidate->interface) ? 1 : 0;
      slowest = std::min(slowest, candidate->interface.megabits);
      near += anchor.subnet_holds(candidate->interface.address) ? 1 : 0;
      by_ssh += candidate->carries_ssh ? 1 : 0;
    }
    // More frameworks support IPv4 than IPv6.
    return std::tuple(real, slowest, !anchor.is_ipv6(), near, by_ssh);
  };
  std::vector<Assignment> assignments;
  for (const Candidate& anchor : candidates_.front()) {
    assignments.push_back(assign_around(anchor.interface));
  }
  const Assignment& best = *std::ranges::max_element(assignments, {}, merit);
  untried_on_best_ = 0;
  for (std::size_t host = 0; host < best.size(); ++host) {
    best_[host] = best[host]->interface;
    untried_on_best_ += best[host]->untried;
  }
}

std::vector<NetworkSearch::Path> NetworkSearch::failed_paths(int host) const {
  std::vector<Path> found;
  for (const Candidate& candidate : candidates_[host]) {
    if (candidate.failed_path) found.push_back(paths_[*candidate.failed_path]);
  }
  return found;
}

bool NetworkSearch::launcher_is_settled() const {
  const std::vector<NetworkChoice> so_far = choices();
  return std::ranges::none_of(paths_, [&](const Path& path) {
    return path.to == kLauncher && !path.fault && so_far[path.from].launcher_address.empty();
  });
}

std::vector<NetworkChoice> NetworkSearch::choices() const {
  std::vector<NetworkChoice> choices;
  choices.reserve(best_.size());
  for (const Interface& interface : best_) choices.push_back({interface});
  for (const Path& path : paths_) {
    if (path.to != kLauncher || path.fault != "") continue;
    NetworkChoice& choice = choices[path.from];
    if (choice.launcher_address.empty() || choice.interface.subnet_holds(path.target.address)) {
      choice.launcher_address = path.target.address;
    }
  }
  return choices;
}

}  // namespace platoon::launcher
