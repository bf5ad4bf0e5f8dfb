#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "base/event_loop.hpp"

namespace platoon::launcher {

// Limits how many logins are under way, for the sake of jump hosts, directory servers and the
// launcher's own cores.
class LoginQueue {
 public:
  // A place in the queue and then among the logins, until it is let go. It must not outlive the
  // queue.
  using Place = std::shared_ptr<Callback>;

  static constexpr std::size_t kAtOnce = 32;

  // While `is_held` no login begins; call `advance` once it is not.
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
