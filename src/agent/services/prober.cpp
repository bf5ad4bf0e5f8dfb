#include "agent/services/prober.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "link/tcp.hpp"

namespace platoon::agent {
namespace {

// Long enough for a third try of the first packet, and for a search by ARP to fail.
constexpr std::chrono::milliseconds kConnectPatience{3500};
// The other host's kernel has answered, but its agent may be short of processor time.
constexpr std::chrono::seconds kTokenPatience{10};

constexpr const char* kStranger = "something else answers there";

}  // namespace

void Prober::start(const link::Probe& probe) {
  Fd socket;
  try {
    socket = link::tcp::start_connecting(probe.address, probe.port);
  } catch (const std::system_error& error) {
    return report_({probe.round, probe.path, error.code().message()});
  }
  link::tcp::reset_on_close(socket.get());
  const auto call = calls_.emplace(calls_.end(), loop_, probe, std::move(socket));
  call->deadline.start(kConnectPatience, [this, call] { check_connected(call); });
  listen(call);
}

void Prober::listen(Place call) {
  call->socket.when_readable([this, call] {
    char buffer[64];
    const ssize_t count = ::read(call->socket.get(), buffer, sizeof buffer);
    if (count < 0 && may_retry()) return listen(call);
    if (count < 0) return finish(call, std::strerror(errno));
    call->heard.append(buffer, count);
    if (call->heard == call->probe.token) return finish(call, "");
    if (count == 0 || !call->probe.token.starts_with(call->heard)) return finish(call, kStranger);
    listen(call);
  });
}

void Prober::check_connected(Place call) {
  pollfd connected{call->socket.get(), POLLOUT, 0};
  if (::poll(&connected, 1, 0) == 0) return finish(call, "no answer");
  call->deadline.start(kTokenPatience, [this, call] { finish(call, kStranger); });
}

void Prober::finish(Place call, std::string fault) {
  link::Probed result{call->probe.round, call->probe.path, std::move(fault)};
  calls_.erase(call);
  report_(std::move(result));
}

}  // namespace platoon::agent
