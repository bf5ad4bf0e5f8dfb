#include "launcher/hosts/network/survey.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/tcp.hpp"

namespace platoon::launcher {
namespace {

using Path = NetworkSearch::Path;

// Once the hosts have met. A tunnel serves those that have not reached the launcher by then, so a
// firewall that drops packets costs no more than this.
constexpr std::chrono::milliseconds kLauncherPatience{500};

std::vector<HostNetwork> networks_of(const std::vector<NetworkSurvey::Member>& members) {
  std::vector<HostNetwork> networks;
  networks.reserve(members.size());
  for (const NetworkSurvey::Member& member : members) networks.push_back(member.network);
  return networks;
}

}  // namespace

NetworkSurvey::NetworkSurvey(EventLoop& loop, const config::Plan& plan, std::vector<Member> members,
                             Options options)
    : loop_(loop),
      plan_(plan),
      members_(std::move(members)),
      options_(std::move(options)),
      search_(networks_of(members_), list_interfaces(), plan.network.value),
      ports_(members_.size()),
      timer_(loop) {
  const auto [low, high] = plan.ports.value;
  const bool listens = members_.size() > 1 || !members_[0].network.is_local;
  for (int member = 0; member < std::ssize(members_); ++member) {
    options_.send(member, {link::ClaimPort{options_.round, low, high, listens}});
  }
}

void NetworkSurvey::receive(int member, const link::ServiceReply& reply) {
  if (is_over_) return;
  const auto* claimed = std::get_if<link::PortClaimed>(&reply.body);
  if (claimed != nullptr && claimed->round == options_.round) {
    if (claimed->port == 0 || ports_[member].port != 0) {
      throw wire::Malformed("its agent claimed a port wrongly");
    }
    ports_[member] = *claimed;
    if (++listening_ == members_.size()) start_probes();
  }
  const auto* probed = std::get_if<link::Probed>(&reply.body);
  if (probed != nullptr && probed->round == options_.round) {
    const auto path = static_cast<std::size_t>(probed->path);
    if (path >= search_.paths().size() || search_.paths()[path].from != member) {
      throw wire::Malformed("its agent spoke of a probe that is not its own");
    }
    search_.record(path, probed->fault);
    check();
  }
}

// On the kind of port that the controller will have.
void NetworkSurvey::open_beacon() {
  const auto [low, high] = plan_.ports.value;
  if (low != 0) launcher_port_ = link::claim_port(low, high, 0);
  beacon_.emplace(loop_,
                  low != 0 ? std::move(launcher_port_.listener) : link::tcp::listen_everywhere(0));
}

void NetworkSurvey::start_probes() {
  for (int index = 0; index < std::ssize(search_.paths()); ++index) {
    const Path& path = search_.paths()[index];
    link::Probe probe{options_.round, index, path.target.address};
    if (path.to != NetworkSearch::kLauncher) {
      probe.port = ports_[path.to].port;
      probe.token = ports_[path.to].token;
    } else {
      try {
        if (!beacon_) open_beacon();
      } catch (const std::runtime_error& error) {
        search_.record(index, error.what());
      }
      if (!beacon_) continue;
      probe.port = beacon_->port();
      probe.token = beacon_->token();
    }
    options_.send(path.from, {std::move(probe)});
  }
  check();
}

void NetworkSurvey::check() {
  if (search_.all_are_tried()) return finish();
  if (options_.tries_every_path || !search_.hosts_are_settled()) return;
  if (search_.stranded_host() || search_.launcher_is_settled()) return finish();
  if (!timer_.pending()) timer_.start(kLauncherPatience, [this] { finish(); });
}

void NetworkSurvey::finish() {
  is_over_ = true;
  beacon_.reset();
  for (int member = 0; member < std::ssize(members_); ++member) {
    options_.send(member, {link::EndProbing{}});
  }
  timer_.start({}, options_.on_done);
}

std::string NetworkSurvey::describe(const Path& path) const {
  return fmt::format("{} cannot reach {} at {} port {} ({}): {}", members_[path.from].name,
                     members_[path.to].name, path.target.address, ports_[path.to].port,
                     path.target.name, path.fault.value_or(""));
}

std::string NetworkSurvey::explain_stranded(int member) const {
  std::vector<std::string> lines;
  for (const Path& path : search_.obstacles(member)) lines.push_back(describe(path));
  if (!lines.empty()) {
    return join(lines, "\n") +
           "\nlet TCP through between the hosts, or name an open range with --ports or another "
           "network with --network";
  }
  for (const Interface& own : members_[member].network.interfaces) {
    lines.push_back(fmt::format("{} {}/{}", own.name, own.address, own.prefix_length));
  }
  const std::string& wanted = plan_.network.value;
  return fmt::format("it has no address of its own{}, only {}; {}",
                     wanted.empty() ? "" : " on " + wanted, join(lines, ", "),
                     wanted.empty() ? "connect it to the other hosts"
                                    : "give --network a subnet that holds every host");
}

}  // namespace platoon::launcher
