#pragma once

// Follows the job that --after names until it is over, without ever blocking.

#include <functional>
#include <optional>

#include "base/lifetime.hpp"
#include "launcher/job/logs/log_writer.hpp"
#include "launcher/watch/known_job.hpp"

namespace platoon::launcher {

class Dependency {
 public:
  // `on_over` runs once, from the loop. `writer` must outlive this.
  Dependency(EventLoop& loop, LogWriter& writer, const watch::IndexEntry& job,
             std::function<void(const watch::JobView&)> on_over);

  const watch::JobView& view() const { return job_.view(); }

 private:
  void check();
  void catch_up();

  EventLoop& loop_;
  LogWriter& writer_;
  watch::KnownJob job_;
  std::function<void(const watch::JobView&)> on_over_;
  std::optional<AsyncFd> socket_;
  Timer timer_{loop_};
  Lifetime lifetime_;
};

}  // namespace platoon::launcher
