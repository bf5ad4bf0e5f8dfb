#include "launcher/hosts/network/controller_tunnels.hpp"

#include <system_error>

#include "link/tcp.hpp"

namespace platoon::launcher {

std::string ControllerTunnels::open(int host, const std::string& endpoint, int agent_port) {
  const std::size_t port = endpoint.rfind(':') + 1;
  controller_port_ = std::stoi(endpoint.substr(port));
  by_host_.try_emplace(host, loop_,
                       [this, host](link::TunnelFrame frame) { send_(host, {std::move(frame)}); });
  return endpoint.substr(0, port) + std::to_string(agent_port);
}

void ControllerTunnels::receive(int host, const link::ServiceReply& reply) {
  const auto tunnels = by_host_.find(host);
  if (const auto* opened = std::get_if<link::TunnelOpened>(&reply.body)) {
    try {
      if (tunnels != by_host_.end()) {
        return tunnels->second.open(opened->tunnel,
                                    link::tcp::start_connecting("127.0.0.1", controller_port_));
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the worker dials again
    }
    send_(host, {link::TunnelFrame{.tunnel = opened->tunnel, .is_last = true}});
  }
  const auto* frame = std::get_if<link::TunnelFrame>(&reply.body);
  if (frame != nullptr && tunnels != by_host_.end()) tunnels->second.receive(*frame);
}

}  // namespace platoon::launcher
