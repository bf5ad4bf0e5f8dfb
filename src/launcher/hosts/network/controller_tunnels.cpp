#include "launcher/hosts/network/controller_tunnels.hpp"

#include <system_error>

#include "link/tcp.hpp"

namespace platoon::launcher {

std::string ControllerTunnels::open(HostId host, const std::string& endpoint, int agent_port) {
  const std::size_t port = endpoint.rfind(':') + 1;
  controller_port_ = std::stoi(endpoint.substr(port));
  by_host_.try_emplace(
      host, loop_, [this, host](link::TunnelFrame frame) { hosts_.send(host, std::move(frame)); });
  return endpoint.substr(0, port) + std::to_string(agent_port);
}

void ControllerTunnels::receive(HostId host, const link::TunnelOpened& opened) {
  try {
    if (by_host_.contains(host)) {
      return by_host_.at(host).open(opened.tunnel,
                                    link::tcp::start_connecting("127.0.0.1", controller_port_));
    }
  } catch (const std::system_error&) {
    // The tunnel is closed below, and the worker dials again.
  }
  hosts_.send(host, link::TunnelFrame{.tunnel = opened.tunnel, .is_last = true});
}

void ControllerTunnels::receive(HostId host, const link::TunnelFrame& frame) {
  if (by_host_.contains(host)) by_host_.at(host).receive(frame);
}

}  // namespace platoon::launcher
