#pragma once

// The agent's end of file sessions, each of which has a thread.

#include <vector>

#include "base/event_loop.hpp"

namespace platoon::agent {

class FileServer {
 public:
  explicit FileServer(EventLoop& loop) : mailbox_(loop) {}

  // Answers on `socket` until that ends.
  void serve(Fd socket);

 private:
  Mailbox mailbox_;
  std::vector<Fd> environments_in_use_;
};

}  // namespace platoon::agent
