#include "launcher/queue/detached_job.hpp"

namespace platoon::launcher {

void DetachedJob::start(Grant& grant) {
  process_.emplace(context_.loop, context_.children, launch_, grant, grant.narrow(launch_.job),
                   folder().path(), hand_over(),
                   [this, &grant](const RunProcess::End& ended) { end(grant, ended); });
}

void DetachedJob::stop(const Signalled& request) {
  process_ ? process_->signal(request) : QueueEntry::stop(request);
}

void DetachedJob::end(Grant& grant, const RunProcess::End& end) {
  process_.reset();
  log_obstacles(grant, end.obstacles);
  request_.release(grant, end.obstacles);
  if (!end.obstacles.empty()) return take_back();
  if (!end.error.empty()) return give_up({.kind = "launcher", .message = end.error}, kSystemFailed);
  close("", /*is_lost=*/end.status.signal != 0);
}

}  // namespace platoon::launcher
