#pragma once

#include <functional>
#include <map>
#include <string>

#include "link/tunnels.hpp"

namespace platoon::launcher {

// Carries the connections of workers that cannot dial the launcher, from their links to the
// controller. It reads none of their bytes, which CURVE protects from end to end.
class ControllerTunnels {
 public:
  using Send = std::function<void(int host, link::ServiceRequest)>;

  ControllerTunnels(EventLoop& loop, Send send) : loop_(loop), send_(std::move(send)) {}

  // `endpoint` is the controller's on 127.0.0.1. Returns the one for the workers of `host`, whose
  // agent listens on `agent_port`.
  std::string open(int host, const std::string& endpoint, int agent_port);
  // Ignores what is not for these tunnels. Throws wire::Malformed.
  void receive(int host, const link::ServiceReply& reply);

 private:
  EventLoop& loop_;
  Send send_;
  int controller_port_ = 0;
  std::map<int, link::Tunnels> by_host_;
};

}  // namespace platoon::launcher
