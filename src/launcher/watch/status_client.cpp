#include "launcher/watch/status_client.hpp"

#include <poll.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::launcher::watch {

namespace sockets = link::local_socket;

std::vector<std::string> listening_jobs() {
  const std::set<std::string> ids = sockets::listeners_after(socket_prefix());
  return {ids.begin(), ids.end()};
}

std::optional<uid_t> other_user_running(const std::string& job_id) {
  for (const std::string& rest : sockets::listeners_after(kSocketStem)) {
    const std::vector<std::string> parts = split(rest, '-');
    const auto user = parse_number<uid_t>(parts.front());
    if (parts.back() == job_id && user && user != ::geteuid()) return user;
  }
  return std::nullopt;
}

StatusClient::StatusClient(const std::string& job_id) {
  try {
    socket_ = sockets::connect(socket_prefix() + job_id, SOCK_STREAM | SOCK_NONBLOCK);
    has_ended_ = !sockets::peer_is_this_user(socket_.get());
  } catch (const std::system_error& error) {
    // A frozen job process still exists, though its backlog of connections may be full.
    has_ended_ = error.code() != std::errc::resource_unavailable_try_again;
  }
  if (has_ended_) socket_.close();
}

void StatusClient::send(const ToServer& request) const {
  const std::string frame = link::frame(wire::encode(request));
  ::send(socket_.get(), frame.data(), frame.size(), MSG_NOSIGNAL);
}

std::optional<ToClient> StatusClient::next(Clock::time_point deadline) {
  using std::chrono::milliseconds;
  while (!has_ended_) {
    try {
      if (const auto frame = frames_.next()) return wire::decode<ToClient>(*frame);
    } catch (const wire::Malformed&) {
      is_garbled_ = true;
      frames_ = {};
      break;
    }
    const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
    pollfd watched{socket_.get(), POLLIN, 0};
    if (::poll(&watched, 1, static_cast<int>(std::max<milliseconds::rep>(left, 0))) == 0) break;
    char buffer[65536];
    const ssize_t count = ::read(socket_.get(), buffer, sizeof buffer);
    if (count > 0 && !is_garbled_) frames_.append({buffer, static_cast<std::size_t>(count)});
    has_ended_ = count == 0 || (count < 0 && !may_retry());
  }
  return std::nullopt;
}

}  // namespace platoon::launcher::watch
