#pragma once

// The socket from platoon-pmix to its agent. libpmix's thread sends the requests, and the main
// thread reads the answers and runs the callbacks.

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "link/frames.hpp"
#include "link/pmix_protocol.hpp"

namespace platoon::pmix {

class AgentLink {
 public:
  using OnShares = std::function<void(std::string shares)>;

  explicit AgentLink(int socket) : socket_(socket) {}

  // Any thread may call these.
  void send(const link::pmix_protocol::FromServer& message);
  void send_and_await_ack(const link::pmix_protocol::FromServer& message,
                          std::function<void()> on_ack);
  void fence(link::Fence fence, OnShares on_shares);

  // Blocks. Returns nothing once the agent has closed its end.
  std::optional<link::pmix_protocol::ToServer> read();
  void handle(const link::Fenced& fenced);
  void handle(const link::pmix_protocol::Acknowledged&);

 private:
  struct OpenFence {
    OnShares on_shares;
    std::string shares;
  };

  int socket_;
  link::FrameReader reader_;
  std::mutex write_mutex_;
  std::mutex state_mutex_;                   // for the two below
  std::map<std::string, OpenFence> fences_;  // by key
  std::deque<std::function<void()>> awaiting_ack_;
};

}  // namespace platoon::pmix
