#pragma once

// Writes the bytes of --stdin to a worker's standard input, without ever blocking.

#include <optional>
#include <string>

#include "base/event_loop.hpp"

namespace platoon::agent {

class WorkerInput {
 public:
  // `on_taken` runs whenever all that was given is in the pipe.
  WorkerInput(EventLoop& loop, Fd pipe, Callback on_taken);

  // Empty `bytes` close the pipe, and must come only after `on_taken` has run for earlier bytes.
  void give(const std::string& bytes);

 private:
  void write();

  std::optional<AsyncFd> pipe_;
  Callback on_taken_;
  std::string unwritten_;
};

}  // namespace platoon::agent
