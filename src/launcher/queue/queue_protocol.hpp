#pragma once

// The frames between a command and the queue process to which it hands a job. Each executable has a
// queue of its own, so there is no version.

#include <variant>

#include "launcher/queue/launch.hpp"
#include "launcher/terminal/protocol.hpp"

namespace platoon::launcher {

// The first argument of the queue process, whose standard input is the socket that it listens on.
inline constexpr const char* kQueueProcessRequest = "--queue-process";

// --- To the queue

struct Submit {
  Launch launch;
  bool can_ask = false;  // the command has a terminal for ssh's questions
  static auto fields(auto& self) { return std::tie(self.launch, self.can_ask); }
};

// Has the queue take launches that borrow its links; see linger_protocol.hpp. Answered Accepted.
struct TakeBorrowers {
  std::string socket_name;
  static auto fields(auto& self) { return std::tie(self.socket_name); }
};

using ToQueue = std::variant<Submit, TakeBorrowers, TypedAnswer>;

// --- To the command

// The queue will not leave before it has answered. Until this comes, the command sends nothing, and
// so may try another queue.
struct QueueReady {};

struct Accepted {
  std::string log_folder;
  static auto fields(auto& self) { return std::tie(self.log_folder); }
};

// A Problem refuses the job.
using FromQueue = std::variant<QueueReady, Say, Question, Accepted, Problem>;

}  // namespace platoon::launcher
