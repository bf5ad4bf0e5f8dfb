#pragma once

// Chooses the addresses and ports at which an attempt's workers reach each other, once all its
// hosts are ready. The network is surveyed again only if the hosts have changed. The first host's
// port is new each time.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/network/survey.hpp"
#include "launcher/job/start/host_setup.hpp"
#include "link/ports.hpp"

namespace platoon::launcher {

class Rendezvous {
 public:
  struct Handlers {
    std::function<void(const std::string&)> warn;
    Callback on_done;
    std::function<void(HostId, const Problem&)> on_failure;
  };

  // The results go into `setups`.
  Rendezvous(Connector& connector, HostSet& hosts, IdVector<HostId, HostSetup>& setups,
             Handlers handlers)
      : connector_(connector), hosts_(hosts), setups_(setups), handlers_(std::move(handlers)) {}

  // `members` are in rank order.
  void arrange(const std::vector<HostId>& members);
  void cancel();

 private:
  bool knows_network() const;
  void claim_first_port();
  void survey_ended();
  void claim_worker_ports();
  void take_worker_ports(HostId host, const Result<link::WorkerPortsClaimed>& claimed);

  Connector& connector_;
  HostSet& hosts_;
  IdVector<HostId, HostSetup>& setups_;
  Handlers handlers_;
  std::vector<HostId> members_;
  std::vector<HostId> surveyed_;
  std::optional<NetworkSurvey> survey_;
  link::ClaimedPort controller_port_;
  std::map<HostId, PendingRequest> claims_;
};

}  // namespace platoon::launcher
