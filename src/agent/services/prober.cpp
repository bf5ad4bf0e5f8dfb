#include "agent/services/prober.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "link/tcp.hpp"

namespace platoon::agent {
namespace {

// Long enough for TCP's third SYN, and for an ARP lookup to fail.
constexpr std::chrono::milliseconds kConnectTimeout{3500};
// The other host's kernel has answered, but its agent may be short of processor time.
constexpr std::chrono::seconds kTokenTimeout{10};

constexpr const char* kWrongPeer = "something else answers there";

}  // namespace

void Prober::start(const link::Probe& probe, OnDone on_done) {
  Fd socket;
  try {
    socket = link::tcp::start_connecting(probe.address, probe.port);
  } catch (const std::system_error& error) {
    return on_done({error.code().message()});
  }
  link::tcp::reset_on_close(socket.get());
  const auto connection = connections_.emplace(connections_.end(), loop_, probe, std::move(socket));
  connection->on_done = std::move(on_done);
  connection->deadline.start(kConnectTimeout, [this, connection] { check_connected(connection); });
  read_token(connection);
}

void Prober::read_token(Iterator connection) {
  connection->socket.when_readable([this, connection] {
    char buffer[64];
    const ssize_t count = ::read(connection->socket.get(), buffer, sizeof buffer);
    if (count < 0 && may_retry()) return read_token(connection);
    if (count < 0) return finish(connection, std::strerror(errno));
    connection->received.append(buffer, count);
    if (connection->received == connection->probe.token) return finish(connection, "");
    if (count == 0 || !connection->probe.token.starts_with(connection->received))
      return finish(connection, kWrongPeer);
    read_token(connection);
  });
}

void Prober::check_connected(Iterator connection) {
  pollfd connected{connection->socket.get(), POLLOUT, 0};
  if (::poll(&connected, 1, 0) == 0) return finish(connection, "no answer");
  connection->deadline.start(kTokenTimeout, [this, connection] { finish(connection, kWrongPeer); });
}

void Prober::finish(Iterator connection, std::string fault) {
  const OnDone on_done = std::move(connection->on_done);
  connections_.erase(connection);
  on_done({std::move(fault)});
}

}  // namespace platoon::agent
