#pragma once

// The listening end of a network probe. It sends a random token to each client, so that the client
// can tell that it has reached the intended host.

#include <list>
#include <string>

#include "base/event_loop.hpp"

namespace platoon::link {

class ProbeListener {
 public:
  ProbeListener(EventLoop& loop, Fd listener);

  const std::string& token() const { return token_; }
  int port() const;

 private:
  void send_token(Fd socket);

  EventLoop& loop_;
  Listener listener_;
  std::string token_;
  std::list<AsyncFd> clients_;
};

}  // namespace platoon::link
