#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>

#include "base/fd.hpp"

// What a worker asks of its agent: one request and one reply a connection, on an abstract Unix
// socket, which leaves no file. Such a socket has no permissions, so each end checks the other's
// user. The job's keys travel here and never through the environment, which programs often log.
namespace platoon::link::worker_socket {

inline constexpr std::uint32_t kVersion = 1;
inline constexpr const char* kSocketVariable = "PLATOON_AGENT_SOCKET";
inline constexpr const char* kLocalRankVariable = "PLATOON_LOCAL_RANK";

struct Introduce {};

struct ShareMemory {
  std::string key;
  std::uint64_t bytes = 0;
  int sharers = 0;
  static auto fields(auto& self) { return std::tie(self.key, self.bytes, self.sharers); }
};

struct Request {
  std::uint32_t version = kVersion;
  std::string job_id;
  std::variant<Introduce, ShareMemory> body;
  static auto fields(auto& self) { return std::tie(self.version, self.job_id, self.body); }
};

// Stays the first kind of reply in every version, so that any library can read it.
struct Refusal {
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

// Comes with the descriptor of the status page.
struct Introduction {
  std::string ticket;
  int local_size = 0;
  int world_size = 0;
  static auto fields(auto& self) { return std::tie(self.ticket, self.local_size, self.world_size); }
};

// Comes with the descriptor of the memory.
struct Memory {};

using Reply = std::variant<Refusal, Introduction, Memory>;

struct Packet {
  std::string bytes;
  Fd descriptor;
};

// These throw std::system_error.
Fd listen(const std::string& name, int type = SOCK_SEQPACKET);
Fd connect(const std::string& name, int type = SOCK_SEQPACKET);

bool peer_is_this_user(int socket);
// `descriptor` may be -1. False if the peer has gone.
bool send(int socket, std::string_view bytes, int descriptor);
// Nothing if the peer has gone.
std::optional<Packet> receive(int socket);

}  // namespace platoon::link::worker_socket
