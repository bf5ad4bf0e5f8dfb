#pragma once

#include <optional>
#include <string>

#include "base/event_loop.hpp"

namespace platoon::agent {

// Writes to a worker's standard input without ever blocking.
class WorkerInput {
 public:
  // `on_taken` runs whenever all that was given is in the pipe.
  WorkerInput(EventLoop& loop, Fd pipe, Callback on_taken);

  // No bytes close the pipe. They come only after `on_taken`.
  void give(const std::string& bytes);

 private:
  void write();

  std::optional<AsyncFd> pipe_;
  Callback on_taken_;
  std::string unwritten_;
};

}  // namespace platoon::agent
