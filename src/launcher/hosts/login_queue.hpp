#pragma once

// Limits how many logins are under way at once, to spare jump hosts, directory servers and the
// launcher's own cores.

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "base/event_loop.hpp"

namespace platoon::launcher {

class LoginQueue {
 public:
  // A login's place, first in the queue and then among those under way. Destroying it frees the
  // place. It must not outlive the queue.
  using Place = std::shared_ptr<Callback>;

  static constexpr std::size_t kAtOnce = 32;

  // No login begins while `is_held` returns true. Call `advance` when that changes.
  LoginQueue(EventLoop& loop, std::function<bool()> is_held);

  // `log_in` runs from the loop.
  Place join(Callback log_in);
  void advance();

 private:
  struct Login {
    std::weak_ptr<Callback> place;
    Clock::time_point begun;
  };

  void admit();

  std::function<bool()> is_held_;
  std::deque<std::weak_ptr<Callback>> waiting_;
  std::vector<Login> under_way_;
  Timer timer_;
};

}  // namespace platoon::launcher
