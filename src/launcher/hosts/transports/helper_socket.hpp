#pragma once

// ssh runs a helper program to ask a question, and rsync runs one to reach a host. The launcher's
// own executable serves as both: it passes its arguments and streams to the job process over a
// socket.

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/event_loop.hpp"

namespace platoon::launcher {

struct HelperCall {
  std::vector<std::string> arguments;
  Environment environment;  // only ssh's hint at the kind of question
  int caller = 0;           // the process that ran the helper
  Fd input;
  Fd output;
  Fd connection;  // the helper fails when this closes, unless it was told to succeed

  void succeed() const;
};

class HelperSocket {
 public:
  HelperSocket(EventLoop& loop, std::function<void(HelperCall)> on_call);

  // Makes the launcher's executable a helper of this socket when run under `environment`.
  void announce_in(Environment& environment) const;

 private:
  struct Caller {
    Caller(EventLoop& loop, Fd socket) : connection(loop, std::move(socket)) {}
    AsyncFd connection;
    Fd input;
  };

  void admit(Fd connection);
  void receive(std::list<Caller>::iterator caller);

  EventLoop& loop_;
  std::function<void(HelperCall)> on_call_;
  std::string name_;
  Listener listener_;
  std::list<Caller> callers_;
};

// Runs this process as a helper and returns its exit code, or nothing if it was not started as one.
std::optional<int> run_as_helper(const std::vector<std::string>& arguments);

}  // namespace platoon::launcher
