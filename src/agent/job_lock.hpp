#pragma once

// The lock that an agent holds while it runs one host's share of a job. The launcher may send a new
// agent to a lost host where the old one still runs, and their workers must never run side by side.
// The lock is an abstract socket, which the kernel frees when its agent exits.

#include <functional>
#include <optional>
#include <string>

#include "base/event_loop.hpp"

namespace platoon::agent {

class JobLock {
 public:
  struct Handlers {
    Callback on_acquired;
    Callback on_timeout;
    Callback on_wanted;  // another agent waits for the lock, so this one should exit
  };

  // May call a handler at once.
  JobLock(EventLoop& loop, const std::string& job_id, int host, Clock::duration timeout,
          Handlers handlers);

  // Has `on_wanted` called in each of the job's agents on this machine.
  static void dismiss_holders(const std::string& job_id);

 private:
  void try_to_acquire();

  EventLoop& loop_;
  std::string name_;
  Clock::time_point deadline_;
  Handlers handlers_;
  std::optional<Listener> listener_;
  Timer timer_;
  bool has_asked_holder_ = false;
};

}  // namespace platoon::agent
