#include "launcher/disk_thread.hpp"

#include <linux/close_range.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

namespace platoon::launcher {
namespace {

// What a task costs besides its data.
constexpr std::size_t kTaskBytes = 192;

// Older kernels lack the first call, and containers may forbid the second.
void take_own_descriptors() {
  if (::syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0 &&
      ::unshare(CLONE_FILES) == 0) {
    close_other_descriptors();
  }
}

}  // namespace

struct DiskThread::State {
  struct Task {
    Callback run;
    std::size_t bytes;
  };

  void work() {
    std::unique_lock lock(mutex);
    while (true) {
      has_work.wait(lock, [this] { return !tasks.empty() || is_closed; });
      if (tasks.empty()) return;
      Task task = std::move(tasks.front());
      tasks.pop_front();
      began = Clock::now();
      lock.unlock();
      std::exchange(task.run, nullptr)();
      lock.lock();
      began.reset();
      bytes -= task.bytes;
      if (++done == posted) is_idle.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable is_idle;
  std::deque<Task> tasks;
  std::optional<Clock::time_point> began;  // the present task
  std::uint64_t posted = 0;
  std::uint64_t done = 0;
  std::size_t bytes = 0;
  bool is_closed = false;
};

DiskThread::DiskThread(Descriptors descriptors) : state_(std::make_shared<State>()) {
  // The thread inherits the mask. A handler could neither run in it while it is stuck, nor find the
  // event loop's descriptors there.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::shared_ptr<void> restore(
      nullptr, [&before](void*) { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  std::thread([state = state_, descriptors] {
    if (descriptors == Descriptors::own) take_own_descriptors();
    state->work();
  }).detach();
}

DiskThread::~DiskThread() {
  const std::lock_guard lock(state_->mutex);
  state_->is_closed = true;
  state_->has_work.notify_one();
}

void DiskThread::post(Callback task, std::size_t bytes) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->tasks.push_back({std::move(task), bytes + kTaskBytes});
    state_->bytes += bytes + kTaskBytes;
    ++state_->posted;
  }
  state_->has_work.notify_one();
}

std::uint64_t DiskThread::posted() const {
  const std::lock_guard lock(state_->mutex);
  return state_->posted;
}

std::uint64_t DiskThread::done() const {
  const std::lock_guard lock(state_->mutex);
  return state_->done;
}

std::size_t DiskThread::queued_bytes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->bytes;
}

Clock::duration DiskThread::stall() const {
  const std::lock_guard lock(state_->mutex);
  return state_->began ? Clock::now() - *state_->began : Clock::duration::zero();
}

bool DiskThread::wait(Clock::duration longest) const {
  std::unique_lock lock(state_->mutex);
  return state_->is_idle.wait_until(lock, state_->began.value_or(Clock::now()) + longest,
                                    [this] { return state_->done == state_->posted; });
}

}  // namespace platoon::launcher
