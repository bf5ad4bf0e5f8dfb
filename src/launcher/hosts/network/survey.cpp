#include "launcher/hosts/network/survey.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "link/tcp.hpp"

namespace platoon::launcher {
namespace {

using Path = NetworkSearch::Path;

// How long probes of the launcher may go on after the hosts have reached each other. A host that
// has not got through by then uses a tunnel, so a firewall that drops packets costs no more than
// this.
constexpr std::chrono::milliseconds kLauncherProbeTimeout{500};

std::vector<HostNetwork> networks_of(const std::vector<NetworkSurvey::Member>& members) {
  std::vector<HostNetwork> networks;
  networks.reserve(members.size());
  for (const NetworkSurvey::Member& member : members) networks.push_back(member.network);
  return networks;
}

}  // namespace

NetworkSurvey::NetworkSurvey(Connector& connector, HostSet& hosts, std::vector<Member> members,
                             Options options)
    : connector_(connector),
      hosts_(hosts),
      members_(std::move(members)),
      options_(std::move(options)),
      step_(connector.progress.begin("finding the network of", hosts.name(members_[0].host))),
      search_(networks_of(members_), list_interfaces(), connector.plan.network.value),
      ports_(members_.size()),
      timer_(connector.loop) {
  const auto [low, high] = connector.plan.ports.value;
  const link::ClaimPort claim{low, high, members_.size() > 1 || !members_[0].network.is_local};
  for (int member = 0; member < std::ssize(members_); ++member) {
    requests_.push_back(
        hosts_.ask(members_[member].host, claim, kNoDeadline,
                   [this, member](const auto& claimed) { take_port(member, claimed); }));
  }
}

void NetworkSurvey::take_port(int member, const Result<link::PortClaimed>& claimed) {
  if (claimed.problem) return fail(member, *claimed.problem);
  ports_[member] = claimed.reply;
  if (++listening_ == members_.size()) start_probes();
}

// Listens in the controller's range of ports, so that a probe meets the same firewall rules.
void NetworkSurvey::open_probe_listener() {
  const auto [low, high] = connector_.plan.ports.value;
  if (low != 0) launcher_port_ = link::claim_port(low, high, 0);
  probe_listener_.emplace(connector_.loop, low != 0 ? std::move(launcher_port_.listener)
                                                    : link::tcp::listen_everywhere(0));
}

void NetworkSurvey::start_probes() {
  for (int index = 0; index < std::ssize(search_.paths()); ++index) {
    const Path& path = search_.paths()[index];
    link::Probe probe{path.target.address};
    if (path.to != NetworkSearch::kLauncher) {
      probe.port = ports_[path.to].port;
      probe.token = ports_[path.to].token;
    } else {
      try {
        if (!probe_listener_) open_probe_listener();
      } catch (const std::runtime_error& error) {
        search_.record(index, error.what());
      }
      if (!probe_listener_) continue;
      probe.port = probe_listener_->port();
      probe.token = probe_listener_->token();
    }
    requests_.push_back(
        hosts_.ask(members_[path.from].host, std::move(probe), kNoDeadline,
                   [this, index](const auto& probed) { take_probe(index, probed); }));
  }
  check();
}

void NetworkSurvey::take_probe(int path, const Result<link::Probed>& probed) {
  if (probed.problem) return fail(search_.paths()[path].from, *probed.problem);
  search_.record(path, probed.reply.fault);
  check();
}

void NetworkSurvey::check() {
  if (search_.all_are_tried()) return finish(options_.on_done);
  if (options_.tries_every_path || !search_.hosts_are_settled()) return;
  if (search_.unreachable_host() || search_.launcher_is_settled()) return finish(options_.on_done);
  if (!timer_.pending()) timer_.start(kLauncherProbeTimeout, [this] { finish(options_.on_done); });
}

void NetworkSurvey::finish(Callback report) {
  requests_.clear();
  probe_listener_.reset();
  for (const Member& member : members_) hosts_.send(member.host, link::EndProbing{});
  timer_.start({}, std::move(report));
}

void NetworkSurvey::fail(int member, const Problem& problem) {
  finish([report = options_.on_failure, host = members_[member].host, problem] {
    report(host, problem);
  });
}

// "h2 cannot reach h1 at 10.0.0.1 port 20123 (eth0): no answer".
std::string NetworkSurvey::describe(const Path& path) const {
  return fmt::format("{} cannot reach {} at {} port {} ({}): {}",
                     hosts_.name(members_[path.from].host), hosts_.name(members_[path.to].host),
                     path.target.address, ports_[path.to].port, path.target.name,
                     path.fault.value_or(""));
}

Problem NetworkSurvey::explain_unreachable(int member) const {
  std::vector<std::string> lines;
  for (const Path& path : search_.failed_paths(member)) lines.push_back(describe(path));
  if (!lines.empty()) {
    return Problem::quoting(
        Problem::Code::no_network, join(lines, "\n"),
        "let TCP through between the hosts, or name an open range with --ports or another "
        "network with --network");
  }
  for (const Interface& own : members_[member].network.interfaces) {
    lines.push_back(fmt::format("{} {}/{}", own.name, own.address, own.prefix_length));
  }
  const std::string& wanted = connector_.plan.network.value;
  return {Problem::Code::no_network,
          fmt::format("it has no address of its own{}, only {}",
                      wanted.empty() ? "" : " on " + wanted, join(lines, ", ")),
          wanted.empty() ? "connect it to the other hosts"
                         : "give --network a subnet that holds every host"};
}

}  // namespace platoon::launcher
