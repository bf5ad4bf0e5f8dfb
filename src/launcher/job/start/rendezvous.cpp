#include "launcher/job/start/rendezvous.hpp"

#include <algorithm>

#include "base/wire.hpp"
#include "launcher/job/frameworks/registry.hpp"

namespace platoon::launcher {

void Rendezvous::arrange(const std::vector<int>& members) {
  cancel();
  members_ = members;
  ++round_;
  if (knows_network()) {
    const auto [low, high] = connector_.plan.ports.value;
    awaits_port_ = true;
    return handlers_.send(members_.front(), {link::ClaimPort{round_, low, high}});
  }
  surveyed_.clear();
  controller_port_ = {};
  member_of_.assign(setups_.size(), -1);
  std::vector<NetworkSurvey::Member> hosts;
  for (const int host : members_) {
    member_of_[host] = static_cast<int>(hosts.size());
    hosts.push_back({setups_[host].config.name, setups_[host].network});
  }
  step_ = connector_.progress.begin("finding the network of", hosts.front().name);
  survey_.emplace(connector_.loop, connector_.plan, std::move(hosts),
                  NetworkSurvey::Options{.round = round_,
                                         .send =
                                             [this](int member, link::ServiceRequest request) {
                                               handlers_.send(members_[member], std::move(request));
                                             },
                                         .on_done = [this] { survey_ended(); }});
}

// A host that has connected anew has a blank setup.
bool Rendezvous::knows_network() const {
  return members_ == surveyed_ && std::ranges::none_of(members_, [this](int host) {
           return setups_[host].meeting.interface.address.empty();
         });
}

void Rendezvous::cancel() {
  survey_.reset();
  step_.reset();
  awaits_worker_ports_.clear();
  awaits_port_ = false;
}

void Rendezvous::receive(int host, const link::ServiceReply& reply) {
  if (survey_ && member_of_[host] >= 0) survey_->receive(member_of_[host], reply);
  if (const auto* ports = std::get_if<link::WorkerPortsClaimed>(&reply.body)) {
    return take_worker_ports(host, *ports);
  }
  const auto* claimed = std::get_if<link::PortClaimed>(&reply.body);
  if (!awaits_port_ || claimed == nullptr || claimed->round != round_) return;
  awaits_port_ = false;
  setups_[host].free_port = claimed->port;
  claim_worker_ports();
}

void Rendezvous::survey_ended() {
  if (!survey_) return;
  if (const std::optional<int> stranded = survey_->search().stranded_host()) {
    const std::string why = survey_->explain_stranded(*stranded);
    // Who names the address may know a way that the hosts cannot see, such as a NAT's.
    if (!setups_[members_.front()].environment.contains("MASTER_ADDR")) {
      cancel();
      return handlers_.on_failure(members_[*stranded], why);
    }
    handlers_.warn(setups_[members_[*stranded]].config.name + ": " + why);
  }
  controller_port_ = survey_->take_launcher_port();
  const std::vector<NetworkChoice> choices = survey_->search().choices();
  for (int member = 0; member < std::ssize(members_); ++member) {
    HostSetup& setup = setups_[members_[member]];
    setup.meeting = choices[member];
    setup.free_port = survey_->ports_of(member).port;
    setup.tunnel_port = survey_->ports_of(member).tunnel_port;
    setup.controller_port = controller_port_.number;
  }
  surveyed_ = members_;
  cancel();
  connector_.prompts.stop();
  claim_worker_ports();
}

void Rendezvous::claim_worker_ports() {
  const config::Plan& plan = connector_.plan;
  if (!framework_named(plan.framework.value).needs_worker_ports) return handlers_.on_done();
  for (const int host : members_) {
    const int count = static_cast<int>(setups_[host].placement.workers.size());
    awaits_worker_ports_.insert(host);
    handlers_.send(
        host, {link::ClaimWorkerPorts{round_, plan.ports.value.low, plan.ports.value.high, count}});
  }
}

void Rendezvous::take_worker_ports(int host, const link::WorkerPortsClaimed& claimed) {
  if (claimed.round != round_ || awaits_worker_ports_.erase(host) == 0) return;
  if (claimed.ports.size() != setups_[host].placement.workers.size()) {
    throw wire::Malformed("its agent did not claim one port for each worker");
  }
  setups_[host].worker_ports = claimed.ports;
  if (awaits_worker_ports_.empty()) handlers_.on_done();
}

}  // namespace platoon::launcher
