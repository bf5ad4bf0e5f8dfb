#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/hosts/connector.hpp"
#include "launcher/hosts/network/survey.hpp"
#include "launcher/job/start/steps.hpp"
#include "link/ports.hpp"

namespace platoon::launcher {

// Settles where the workers of an attempt will meet, once all its hosts are ready. The network is
// searched again only when the hosts have changed; the first host's port is fresh each time.
class Rendezvous {
 public:
  struct Handlers {
    std::function<void(int host, link::ServiceRequest)> send;
    std::function<void(const std::string&)> warn;
    Callback on_done;
    std::function<void(int host, const std::string& why)> on_failure;
  };

  // `setups` is by host id, and receives the results.
  Rendezvous(Connector& connector, std::vector<HostSetup>& setups, Handlers handlers)
      : connector_(connector), setups_(setups), handlers_(std::move(handlers)) {}

  // `members` are host ids, in rank order.
  void arrange(const std::vector<int>& members);
  void cancel();

  // Ignores what is not for it. Throws wire::Malformed.
  void receive(int host, const link::ServiceReply& reply);

 private:
  bool knows_network() const;
  void survey_ended();
  void claim_worker_ports();
  void take_worker_ports(int host, const link::WorkerPortsClaimed& claimed);

  Connector& connector_;
  std::vector<HostSetup>& setups_;
  Handlers handlers_;
  std::vector<int> members_;
  std::vector<int> surveyed_;
  std::vector<int> member_of_;  // by host id; -1 for none
  std::optional<NetworkSurvey> survey_;
  Progress::Step step_;
  link::ClaimedPort controller_port_;
  bool awaits_port_ = false;
  std::set<int> awaits_worker_ports_;  // of these hosts
  int round_ = 0;                      // answers to earlier rounds may still come
};

}  // namespace platoon::launcher
