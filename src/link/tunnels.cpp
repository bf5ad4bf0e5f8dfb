#include "link/tunnels.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/wire.hpp"

namespace platoon::link {

struct Tunnels::Tunnel {
  Tunnel(EventLoop& loop, std::uint32_t number, Fd from, Fd to)
      : id(number), input(loop, std::move(from)), output(loop, std::move(to)) {}

  std::uint32_t id;
  AsyncFd input;
  AsyncFd output;
  std::size_t credit = kWindow;  // a read is pending whenever this is above 0
  std::string unwritten;
  std::size_t unacknowledged = 0;
  bool is_ending = false;
};

Tunnels::Tunnels(EventLoop& loop, std::function<void(TunnelFrame)> send)
    : loop_(loop), send_(std::move(send)) {}

Tunnels::~Tunnels() = default;

void Tunnels::open(std::uint32_t id, Fd input, Fd output) {
  tunnels_[id] = std::make_unique<Tunnel>(loop_, id, std::move(input), std::move(output));
  read(*tunnels_[id]);
}

void Tunnels::open(std::uint32_t id, Fd socket) {
  Fd input = duplicate(socket.get());
  open(id, std::move(input), std::move(socket));
}

void Tunnels::close(std::uint32_t id) { tunnels_.erase(id); }

void Tunnels::receive(const TunnelFrame& frame) {
  // The peer may have sent this frame before it learned that the tunnel had ended.
  const auto found = tunnels_.find(frame.tunnel);
  if (found == tunnels_.end()) return;
  Tunnel& tunnel = *found->second;
  if (tunnel.unwritten.size() + frame.bytes.size() > kWindow ||
      tunnel.credit + frame.credit > kWindow) {
    throw wire::Malformed("a tunnel has overrun its window");
  }
  if (tunnel.credit == 0 && frame.credit > 0) read(tunnel);
  tunnel.credit += frame.credit;
  tunnel.is_ending |= frame.is_last;
  const bool is_writing = !tunnel.unwritten.empty();
  tunnel.unwritten += frame.bytes;
  if (!is_writing) write(tunnel);
}

void Tunnels::read(Tunnel& tunnel) {
  tunnel.input.when_readable([this, &tunnel] {
    if (tunnel.is_ending) return;
    char buffer[65536];
    const ssize_t count =
        ::read(tunnel.input.get(), buffer, std::min(sizeof buffer, tunnel.credit));
    if (count > 0) {
      tunnel.credit -= count;
      send_({tunnel.id, std::string(buffer, count)});
    } else if (count == 0 || !may_retry()) {
      const std::uint32_t id = tunnel.id;
      tunnels_.erase(id);
      return send_({.tunnel = id, .is_last = true});
    }
    if (tunnel.credit > 0) read(tunnel);
  });
}

void Tunnels::write(Tunnel& tunnel) {
  if (!tunnel.unwritten.empty()) {
    const ssize_t count =
        ::write(tunnel.output.get(), tunnel.unwritten.data(), tunnel.unwritten.size());
    // If the reader has gone, the bytes are dropped. `read` then sees the end, and closes the
    // tunnel.
    const std::size_t gone = count >= 0 ? count : may_retry() ? 0 : tunnel.unwritten.size();
    tunnel.unwritten.erase(0, gone);
    tunnel.unacknowledged += gone;
  }
  if (tunnel.unacknowledged >= kWindow / 4) {
    send_({.tunnel = tunnel.id,
           .credit = static_cast<std::uint32_t>(std::exchange(tunnel.unacknowledged, 0))});
  }
  if (!tunnel.unwritten.empty()) {
    tunnel.output.when_writable([this, &tunnel] { write(tunnel); });
  } else if (tunnel.is_ending) {
    tunnels_.erase(std::uint32_t{tunnel.id});
  }
}

}  // namespace platoon::link
