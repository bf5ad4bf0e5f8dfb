#pragma once

// Abstract Unix sockets, which leave no file. They have no permissions either, so each end must
// check the other's user.

#include <sys/socket.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace platoon::link::local_socket {

inline constexpr std::size_t kMaxNameBytes = 107;

struct Packet {
  std::string bytes;
  Fd descriptor;
};

// These throw std::system_error.
Fd listen(const std::string& name, int type = SOCK_SEQPACKET);
Fd connect(const std::string& name, int type = SOCK_SEQPACKET);

// The rest of each name that starts with `prefix`, of all users' listening sockets.
std::set<std::string> listeners_after(std::string_view prefix);

bool peer_is_this_user(int socket);
// `descriptor` may be -1. False if the peer has gone.
bool send(int socket, std::string_view bytes, int descriptor);
// Nothing if the peer has gone.
std::optional<Packet> receive(int socket);

}  // namespace platoon::link::local_socket
