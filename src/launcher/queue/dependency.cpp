#include "launcher/queue/dependency.hpp"

#include <fcntl.h>

namespace platoon::launcher {
namespace {

// For a job whose launcher is on another host, and can be followed only by its record.
constexpr std::chrono::seconds kRecordInterval{1};

}  // namespace

Dependency::Dependency(EventLoop& loop, LogWriter& writer, const watch::IndexEntry& job,
                       std::function<void(const watch::JobView&)> on_over)
    : loop_(loop), writer_(writer), job_(job), on_over_(std::move(on_over)) {
  timer_.start({}, [this] { check(); });
}

// Catching up may read the job's record and the index. The writer's thread tries both first, so the
// loop stays away from a disk that blocks. This also comes after all that the entry has posted.
void Dependency::check() {
  socket_.reset();
  writer_.post([id = view().id, folder = view().folder, is_here = job_.is_here()](LogFolder&) {
    std::ignore = recorded_in(folder);
    if (!is_here) std::ignore = watch::indexed(id);
  });
  writer_.when_written(lifetime_.guard([this] { catch_up(); }));
}

void Dependency::catch_up() {
  job_.catch_up();
  if (view().is_over()) return on_over_(view());
  // Not `duplicate`, which throws if the queue is short of descriptors.
  Fd socket(::fcntl(job_.socket(), F_DUPFD_CLOEXEC, 0));
  if (!socket) return timer_.start(kRecordInterval, [this] { check(); });
  socket_.emplace(loop_, std::move(socket)).when_readable([this] { check(); });
}

}  // namespace platoon::launcher
