#pragma once

// Tunnels: byte streams that travel inside a link, for rsync, for the links of a queue's jobs, and
// for workers that cannot reach the controller directly. Each direction has at most kWindow bytes
// under way, so a slow reader holds up only its own writer.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "base/event_loop.hpp"
#include "link/messages.hpp"

namespace platoon::link {

// One end of all the tunnels of a link.
class Tunnels {
 public:
  static constexpr std::size_t kWindow = std::size_t{1} << 20;

  Tunnels(EventLoop& loop, std::function<void(TunnelFrame)> send);
  ~Tunnels();

  // What is read from `input` comes out at the other end, and the reverse. Once either end's input
  // is over and its bytes are delivered, all four descriptors are closed.
  void open(std::uint32_t id, Fd input, Fd output);
  void open(std::uint32_t id, Fd socket);
  // Throws wire::Malformed.
  void receive(const TunnelFrame& frame);

  // Closes this end's descriptors, and tells the other end nothing.
  void close(std::uint32_t id);

  std::size_t size() const { return tunnels_.size(); }

 private:
  struct Tunnel;

  void read(Tunnel& tunnel);
  void write(Tunnel& tunnel);

  EventLoop& loop_;
  std::function<void(TunnelFrame)> send_;
  std::map<std::uint32_t, std::unique_ptr<Tunnel>> tunnels_;
};

}  // namespace platoon::link
