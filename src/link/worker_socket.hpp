#pragma once

// What a worker asks of its agent over a local socket, one request and one reply per connection.
// The job's keys travel here and never through the environment, which programs often log.

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>

namespace platoon::link::worker_socket {

// A host's libplatoon may be older or newer than the launcher, so kinds of request are only added.
inline constexpr std::uint32_t kVersion = 1;
inline constexpr const char* kSocketVariable = "PLATOON_AGENT_SOCKET";
inline constexpr const char* kLocalRankVariable = "PLATOON_LOCAL_RANK";
// After Ctrl-C, a socket with this added to its name takes connections. The Python package catches
// SIGTERM, and tells by it which exception to raise.
inline constexpr const char* kCtrlCSuffix = "-ctrl-c";

struct Introduce {};

struct ShareMemory {
  std::string key;
  std::uint64_t bytes = 0;
  int sharers = 0;
  static auto fields(auto& self) { return std::tie(self.key, self.bytes, self.sharers); }
};

// The first release refuses it, and its controller does not redeliver.
struct FindTunnel {};

struct WorkerRequest {
  std::uint32_t version = kVersion;
  std::string job_id;
  std::variant<Introduce, ShareMemory, FindTunnel> body;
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
struct MemoryShared {};

struct TunnelFound {
  std::string endpoint;  // of a second way to the controller; empty if there is none
  static auto fields(auto& self) { return std::tie(self.endpoint); }
};

using WorkerReply = std::variant<Refusal, Introduction, MemoryShared, TunnelFound>;

}  // namespace platoon::link::worker_socket
