#include "launcher/queue/dependency.hpp"

#include <fcntl.h>

namespace platoon::launcher {
namespace {

// For a job whose launcher is on another host, and can be followed only by its record.
constexpr std::chrono::seconds kRecordInterval{1};

}  // namespace

Dependency::Dependency(EventLoop& loop, const watch::IndexEntry& job,
                       std::function<void(const watch::JobView&)> on_over)
    : loop_(loop), job_(job), on_over_(std::move(on_over)) {
  timer_.start({}, [this] { check(); });
}

void Dependency::check() {
  socket_.reset();
  job_.catch_up();
  if (view().is_over()) return on_over_(view());
  // Not `duplicate`, which throws if the queue is short of descriptors.
  Fd socket(::fcntl(job_.socket(), F_DUPFD_CLOEXEC, 0));
  if (!socket) return timer_.start(kRecordInterval, [this] { check(); });
  socket_.emplace(loop_, std::move(socket)).when_readable([this] { check(); });
}

}  // namespace platoon::launcher
