#include "link/beacon.hpp"

#include <sys/socket.h>

#include "base/environment.hpp"
#include "link/tcp.hpp"

namespace platoon::link {

Beacon::Beacon(EventLoop& loop, Fd listener)
    : loop_(loop), listener_(loop, std::move(listener)), token_(random_id(16)) {
  accept();
}

int Beacon::port() const { return tcp::port_of(listener_.get()); }

void Beacon::accept() {
  while (Fd socket = tcp::accept(listener_.get())) {
    tcp::reset_on_close(socket.get());
    ::send(socket.get(), token_.data(), token_.size(), MSG_NOSIGNAL);
    // Kept until the caller hangs up, since a reset could overtake the token.
    const auto caller = callers_.emplace(callers_.end(), loop_, std::move(socket));
    caller->when_readable([this, caller] { callers_.erase(caller); });
  }
  listener_.when_readable([this] { accept(); });
}

}  // namespace platoon::link
