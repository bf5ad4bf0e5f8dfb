#include "link/tcp.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

namespace platoon::link::tcp {
namespace {

union Address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

Address address_of(const std::string& text, int port) {
  Address address{.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
  if (::inet_pton(AF_INET6, text.c_str(), &address.v6.sin6_addr) == 1) return address;
  address.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
  if (::inet_pton(AF_INET, text.c_str(), &address.v4.sin_addr) == 1) return address;
  errno = EINVAL;
  throw_errno(text);
}

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

Fd open_socket(int family) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Accepted sockets inherit this option.
  if (socket) set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

Fd listen_with(Fd socket, const std::string& text, int port) {
  const Address address = address_of(text, port);
  if (socket) set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (!socket || ::bind(socket.get(), &address.any, sizeof address) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on TCP port " + std::to_string(port));
  }
  return socket;
}

}  // namespace

Fd listen_everywhere(int port) {
  Fd socket = open_socket(AF_INET6);
  if (!socket) return listen_with(open_socket(AF_INET), "0.0.0.0", port);
  set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return listen_with(std::move(socket), "::", port);
}

Fd listen_on_loopback() { return listen_with(open_socket(AF_INET), "127.0.0.1", 0); }

Fd reserve_on_loopback() {
  const Address address = address_of("127.0.0.1", 0);
  Fd socket = open_socket(AF_INET);
  if (::bind(socket.get(), &address.any, sizeof address) != 0) return {};
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

Fd start_connecting(const std::string& address, int port) {
  const Address peer = address_of(address, port);
  Fd socket = open_socket(peer.any.sa_family);
  if (!socket || (::connect(socket.get(), &peer.any, sizeof peer) != 0 && errno != EINPROGRESS)) {
    throw_errno("cannot connect to " + address);
  }
  return socket;
}

int port_of(int socket) {
  Address address{};
  socklen_t size = sizeof address;
  if (::getsockname(socket, &address.any, &size) != 0) throw_errno("cannot read a socket's port");
  return ntohs(address.v4.sin_port);  // at the same place in both families
}

void reset_on_close(int socket) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace platoon::link::tcp
