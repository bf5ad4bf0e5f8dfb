#pragma once

#include <optional>
#include <vector>

#include "agent/services/prober.hpp"
#include "base/children.hpp"
#include "link/beacon.hpp"
#include "link/channel.hpp"
#include "link/ports.hpp"
#include "link/services.hpp"
#include "link/tunnels.hpp"

namespace platoon::agent {

// All that the agent does for the launcher besides running workers.
class Services {
 public:
  Services(EventLoop& loop, Children& children, link::Channel& channel);

  // Throws if the host cannot go on.
  void handle(const link::ServiceRequest& request);

 private:
  void serve(const link::ClaimPort& claim);
  void serve(const link::ClaimWorkerPorts& claim);
  void serve(const link::Probe& probe) { prober_.start(probe); }
  void serve(const link::EndProbing&);
  void serve(const link::TunnelFrame& frame) { tunnels_.receive(frame); }
  void serve(const link::RunRsync& run);
  void serve(const link::ReadClock&);
  void serve(const link::Examine& request);

  void accept_tunnels();
  void reply(link::ServiceReply message);

  EventLoop& loop_;
  Children& children_;
  link::Channel& channel_;
  link::ClaimedPort port_;
  std::vector<link::ClaimedPort> worker_ports_;
  std::optional<link::Beacon> beacon_;
  Prober prober_;
  link::Tunnels tunnels_;
  std::optional<AsyncFd> tunnel_listener_;
  std::uint32_t last_tunnel_ = link::kRsyncTunnel;
};

}  // namespace platoon::agent
