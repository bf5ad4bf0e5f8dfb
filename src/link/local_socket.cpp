#include "link/local_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace platoon::link::local_socket {
namespace {

constexpr std::size_t kMaxPacketBytes = 16384;

// Makes a socket and applies bind or connect to it.
Fd open_socket(const std::string& name, int type, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Fd socket(::socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (!socket || TEMP_FAILURE_RETRY(attach(socket.get(), reinterpret_cast<sockaddr*>(&address),
                                           offsetof(sockaddr_un, sun_path) + 1 + length)) != 0) {
    throw_errno("cannot open the socket @" + name);
  }
  return socket;
}

}  // namespace

Fd listen(const std::string& name, int type) {
  Fd socket = open_socket(name, type, ::bind);
  constexpr int kBacklog = 4096;  // SOMAXCONN is 128 in older headers
  if (::listen(socket.get(), kBacklog) != 0) throw_errno("cannot listen on @" + name);
  return socket;
}

Fd connect(const std::string& name, int type) { return open_socket(name, type, ::connect); }

std::set<std::string> listeners_after(std::string_view prefix) {
  constexpr std::size_t kMaxTableBytes = std::size_t{64} << 20;
  // A connection is listed under its listener's name too, but without this flag.
  constexpr std::string_view kListening = " 00010000 ";
  const std::string table = read_file_or_empty("/proc/net/unix", kMaxTableBytes);
  std::set<std::string> rests;
  for (std::string_view unread = table; !unread.empty();) {
    const std::string_view line = unread.substr(0, unread.find('\n'));
    unread.remove_prefix(std::min(line.size() + 1, unread.size()));
    const std::size_t name = line.find('@');
    if (name == std::string_view::npos || line.find(kListening) > name) continue;
    if (line.substr(name + 1).starts_with(prefix))
      rests.emplace(line.substr(name + 1 + prefix.size()));
  }
  return rests;
}

bool peer_is_this_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

bool send(int socket, std::string_view bytes, int descriptor) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  if (descriptor >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
  }
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

std::optional<Packet> receive(int socket) {
  Packet packet{std::string(kMaxPacketBytes, '\0')};
  iovec data{packet.bytes.data(), packet.bytes.size()};
  alignas(cmsghdr) char control[CMSG_LEN(sizeof(int))] = {};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t count = TEMP_FAILURE_RETRY(::recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (count <= 0) return std::nullopt;
  packet.bytes.resize(count);
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof(int));
    packet.descriptor = Fd(descriptor);
  }
  return packet;
}

}  // namespace platoon::link::local_socket
