#pragma once

// Follows the job that --after names until it is over, without ever blocking.

#include <functional>
#include <optional>

#include "launcher/watch/known_job.hpp"

namespace platoon::launcher {

class Dependency {
 public:
  // `on_over` runs once, from the loop.
  Dependency(EventLoop& loop, const watch::IndexEntry& job,
             std::function<void(const watch::JobView&)> on_over);

  const watch::JobView& view() const { return job_.view(); }

 private:
  void check();

  EventLoop& loop_;
  watch::KnownJob job_;
  std::function<void(const watch::JobView&)> on_over_;
  std::optional<AsyncFd> socket_;
  Timer timer_{loop_};
};

}  // namespace platoon::launcher
