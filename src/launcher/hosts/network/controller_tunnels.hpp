#pragma once

// Carries the connections of workers that cannot dial the launcher, or no longer can, from their
// links to the controller. It reads none of their bytes, which CURVE protects from end to end.

#include <map>
#include <string>

#include "launcher/hosts/host_set.hpp"
#include "link/tunnels.hpp"

namespace platoon::launcher {

class ControllerTunnels {
 public:
  ControllerTunnels(EventLoop& loop, HostSet& hosts) : loop_(loop), hosts_(hosts) {}

  // `endpoint` is the controller's on 127.0.0.1. Returns the one for the workers of `host`, whose
  // agent listens on `agent_port`.
  std::string open(HostId host, const std::string& endpoint, int agent_port);

  // These throw wire::Malformed.
  void receive(HostId host, const link::TunnelOpened& opened);
  void receive(HostId host, const link::TunnelFrame& frame);

 private:
  EventLoop& loop_;
  HostSet& hosts_;
  int controller_port_ = 0;
  std::map<HostId, link::Tunnels> by_host_;
};

}  // namespace platoon::launcher
