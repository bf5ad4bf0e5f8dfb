#include "launcher/job/start/rendezvous.hpp"

#include <algorithm>

#include "base/wire.hpp"
#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher {

void Rendezvous::arrange(const std::vector<HostId>& members) {
  cancel();
  members_ = members;
  if (knows_network()) return claim_first_port();
  surveyed_.clear();
  controller_port_ = {};
  std::vector<NetworkSurvey::Member> surveyed;
  for (const HostId host : members_) surveyed.push_back({host, setups_[host].network});
  survey_.emplace(connector_, hosts_, std::move(surveyed),
                  NetworkSurvey::Options{.on_done = [this] { survey_ended(); },
                                         .on_failure = handlers_.on_failure});
}

// A host that has connected anew has a blank setup.
bool Rendezvous::knows_network() const {
  return members_ == surveyed_ && std::ranges::none_of(members_, [this](HostId host) {
           return setups_[host].network_choice.interface.address.empty();
         });
}

void Rendezvous::cancel() {
  survey_.reset();
  claims_.clear();
}

void Rendezvous::claim_first_port() {
  const auto [low, high] = connector_.plan.ports.value;
  const HostId host = members_.front();
  claims_[host] = hosts_.ask(host, link::ClaimPort{low, high}, kNoDeadline,
                             [this, host](const Result<link::PortClaimed>& claimed) {
                               if (claimed.problem)
                                 return handlers_.on_failure(host, *claimed.problem);
                               setups_[host].free_port = claimed.reply.port;
                               claim_worker_ports();
                             });
}

void Rendezvous::survey_ended() {
  if (const std::optional<int> unreachable = survey_->search().unreachable_host()) {
    const HostId host = members_[*unreachable];
    const Problem problem = survey_->explain_unreachable(*unreachable);
    // A user who names the address may know a route that the hosts cannot see, such as a NAT's.
    if (!setups_[members_.front()].environment.contains("MASTER_ADDR")) {
      cancel();
      return handlers_.on_failure(host, problem);
    }
    handlers_.warn(hosts_.name(host) + ": " + problem.text());
  }
  controller_port_ = survey_->take_launcher_port();
  const std::vector<NetworkChoice> choices = survey_->search().choices();
  for (int member = 0; member < std::ssize(members_); ++member) {
    HostSetup& setup = setups_[members_[member]];
    setup.network_choice = choices[member];
    setup.free_port = survey_->ports_of(member).port;
    setup.tunnel_port = survey_->ports_of(member).tunnel_port;
    setup.controller_port = controller_port_.number;
  }
  surveyed_ = members_;
  connector_.prompts.stop();
  claim_worker_ports();
}

void Rendezvous::claim_worker_ports() {
  cancel();
  const config::Plan& plan = connector_.plan;
  if (!framework_named(plan.framework.value).needs_worker_ports) return handlers_.on_done();
  const auto [low, high] = plan.ports.value;
  for (const HostId host : members_) {
    claims_[host] =
        hosts_.ask(host, link::ClaimWorkerPorts{low, high, setups_[host].workers()}, kNoDeadline,
                   [this, host](const auto& claimed) { take_worker_ports(host, claimed); });
  }
}

void Rendezvous::take_worker_ports(HostId host, const Result<link::WorkerPortsClaimed>& claimed) {
  if (claimed.problem) return handlers_.on_failure(host, *claimed.problem);
  if (std::ssize(claimed.reply.ports) != setups_[host].workers()) {
    throw wire::Malformed("its agent did not claim one port for each worker");
  }
  setups_[host].worker_ports = claimed.reply.ports;
  claims_.erase(host);
  if (claims_.empty()) handlers_.on_done();
}

}  // namespace platoon::launcher
