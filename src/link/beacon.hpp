#pragma once

#include <list>
#include <string>

#include "base/event_loop.hpp"

namespace platoon::link {

// Says a token of its own to all who connect, so that they know whom they have reached.
class Beacon {
 public:
  Beacon(EventLoop& loop, Fd listener);

  const std::string& token() const { return token_; }
  int port() const;

 private:
  void accept();

  EventLoop& loop_;
  AsyncFd listener_;
  std::string token_;
  std::list<AsyncFd> callers_;
};

}  // namespace platoon::link
