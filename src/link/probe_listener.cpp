#include "link/probe_listener.hpp"

#include <sys/socket.h>

#include "base/environment.hpp"
#include "link/tcp.hpp"

namespace platoon::link {

ProbeListener::ProbeListener(EventLoop& loop, Fd listener)
    : loop_(loop),
      listener_(loop, std::move(listener), [this](Fd socket) { send_token(std::move(socket)); }),
      token_(random_id(16)) {}

int ProbeListener::port() const { return tcp::port_of(listener_.get()); }

void ProbeListener::send_token(Fd socket) {
  tcp::reset_on_close(socket.get());
  // The socket is kept until the client hangs up, since a reset could overtake the token.
  const auto client = clients_.emplace(clients_.end(), loop_, std::move(socket));
  ::send(client->get(), token_.data(), token_.size(), MSG_NOSIGNAL);
  client->when_readable([this, client] { clients_.erase(client); });
}

}  // namespace platoon::link
