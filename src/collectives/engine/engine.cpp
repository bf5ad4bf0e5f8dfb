#include "collectives/engine/engine.hpp"

#include <unistd.h>

#include <exception>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "collectives/common/threads.hpp"

namespace platoon::collectives {
namespace {

// `poll` yields between checks for this long, and after that sleeps between them.
constexpr auto kEagerPolling = std::chrono::milliseconds(1);
constexpr auto kPollSleep = std::chrono::microseconds(50);
constexpr std::string_view kTransfer = "send or receive";

class PredicateCondition final : public Condition {
 public:
  explicit PredicateCondition(std::function<bool()> test) : test_(std::move(test)) {}
  bool met() override { return test_(); }
  std::vector<int> missing() override { return {}; }

 private:
  std::function<bool()> test_;
};

std::string name_of(const Collective* collective) {
  if (collective == nullptr) return std::string(kTransfer);
  return name_of(collective->signature().kind, collective->signature().form);
}

}  // namespace

Engine::Engine(std::unique_ptr<JobHandle> job, const Tuning& tuning)
    : context_(std::move(job), tuning), transfers_(context_, [this](Task& task) {
        context_.job->record_progress(++operations_);
        finish(task);
      }) {
  context_.waiter.set_background(&transfers_);
}

Engine::~Engine() { close(); }

void Engine::check_process() const {
  if (in_forked_child()) {
    throw Error("a forked child cannot use its parent's Worker; make this call in the parent");
  }
}

void Engine::check_usable() {
  check_process();
  const Lock lock(mutex_);
  throw_if_unusable();
}

void Engine::check_not_failed() {
  check_process();
  const Lock lock(mutex_);
  if (failure_ && !closed_in_order_) throw_failure();
}

void Engine::throw_failure() {
  if (!on_helper_thread) failure_thrown_ = true;
  throw Error(failure_.value_or(""));
}

void Engine::throw_if_unusable() {
  if (failure_) throw_failure();
  if (driver_ == std::this_thread::get_id()) {
    throw Error("an operation cannot start from the interrupt check of another");
  }
}

void Engine::run(Collective& collective) {
  check_process();
  Lock lock(mutex_);
  throw_if_unusable();
  if (is_idle()) {
    if (!drive(lock, &collective, [&] { perform(collective); })) throw_failure();
    return;
  }
  // The task need not own the collective, because this thread waits until it has run.
  const auto task = std::make_shared<Task>();
  task->collective = {std::shared_ptr<void>(), &collective};
  enqueue(task);
  wake_thread();
  lock.unlock();
  wait(*task);
}

void Engine::start(const std::shared_ptr<Task>& task) {
  check_process();
  const Lock lock(mutex_);
  throw_if_unusable();
  enqueue(task);
  wake_thread();
}

void Engine::run_transfer(const std::shared_ptr<Task>& task) {
  check_process();
  Lock lock(mutex_);
  throw_if_unusable();
  enqueue(task);
  if (is_idle()) drive(lock, nullptr, [&] { move_transfers_until(task.get()); });
  lock.unlock();
  wait(*task);
}

void Engine::wait_in_transfer(const Task& task) {
  context_.job->record_waiting(kTransfer);
  const std::shared_ptr<JobHandle> until_return(context_.job.get(),
                                                [](JobHandle* job) { job->record_waiting({}); });
  wait(task);
}

bool Engine::wait(const Task& task, Clock::time_point deadline) {
  if (task.succeeded) return true;
  check_process();
  Lock lock(mutex_);
  const auto ended = [&] { return task.succeeded || stopped_; };
  while (!task_ended_.wait_until(lock, std::min(deadline, Clock::now() + kInspectionInterval),
                                 ended)) {
    if (Clock::now() >= deadline) return false;
    lock.unlock();
    check_for_interrupt();
    lock.lock();
  }
  if (!task.succeeded) throw_failure();
  return true;
}

void Engine::poll(const std::function<bool()>& is_ready) {
  const Clock::time_point start = Clock::now();
  for (Clock::time_point inspected = start; !is_ready();) {
    if (const Lock lock(mutex_); stopped_) throw_failure();
    const Clock::time_point now = Clock::now();
    if (now - inspected >= kInspectionInterval) {
      inspected = now;
      check_for_interrupt();
    }
    now - start < kEagerPolling ? std::this_thread::yield()
                                : std::this_thread::sleep_for(kPollSleep);
  }
}

void Engine::finish(Task& task) {
  const Lock lock(mutex_);
  if (!stopped_) task.succeeded = true;
  task_ended_.notify_all();
}

void Engine::check_for_interrupt() {
  try {
    if (interrupt_check_ && !on_helper_thread) interrupt_check_();
  } catch (...) {
    interrupted_ = true;
    Lock lock(mutex_);
    fail(lock, "an operation", blame_self("was interrupted"));
    throw;
  }
}

bool Engine::wait_nothrow(const Task& task) {
  Lock lock(mutex_);
  task_ended_.wait(lock, [&] { return task.succeeded || stopped_; });
  if (task.succeeded || interrupted_ || std::exchange(failure_thrown_, true)) return true;
  write_all(STDERR_FILENO, fmt::format("platoon: {}\n", failure_.value_or("")));
  return false;
}

void Engine::refuse(std::string_view operation, std::string_view action) {
  report(operation, blame_self(action));
}

void Engine::report(std::string_view operation, const std::string& cause) {
  check_process();
  Lock lock(mutex_);
  throw_if_unusable();
  fail(lock, operation, cause);
  throw_failure();
}

void Engine::abort(std::string_view action) {
  if (in_forked_child()) return;
  Lock lock(mutex_);
  failure_thrown_ = true;
  fail(lock, "an operation", blame_self(action));
}

void Engine::cancel(const Task& task, std::string_view action) {
  if (task.succeeded || in_forked_child()) return;
  Lock lock(mutex_);
  if (!task.succeeded) fail(lock, "an operation", blame_self(action));
}

void Engine::close() {
  if (in_forked_child()) return;
  const std::string cause =
      blame_self("destroyed its Worker or group while operations were unfinished");
  Lock lock(mutex_);
  // `close` was called from the interrupt check of a wait, which still uses the network. So only
  // fail the worker now, and let the next `close` shut the network.
  if (driver_ == std::this_thread::get_id()) return fail(lock, "an operation", cause);
  lock.unlock();
  if (std::uncaught_exceptions() == 0) gpu_->drain();
  lock.lock();
  // The engine's thread stays the driver for a moment after its last transfer has finished. That
  // does not count as unfinished work.
  if (has_work() || gpu_->has_transfers() || (is_driven() && !thread_moves_transfers_))
    fail(lock, "an operation", cause);
  const bool healthy = !failure_;
  if (healthy) {
    failure_ = "this operation's Worker has been destroyed";
    closed_in_order_ = true;
  }
  stopped_ = true;
  work_arrived_.notify_all();
  lock.unlock();
  const std::lock_guard closing(closing_);
  if (thread_.joinable()) thread_.join();
  if (context_.network && healthy && !context_.job->aborted()) context_.network->flush();
  context_.network.reset();
  gpu_->close();
}

void Engine::enqueue(const std::shared_ptr<Task>& task) {
  if (task->collective) {
    queue_.push_back(task);
    has_queued_ = true;
  } else {
    transfers_.add(task);
  }
  // A sleeping driver must wake to move a transfer, but not for a collective that comes after its
  // own.
  if (is_driven() && !transfers_.empty()) context_.waiter.wake();
}

void Engine::wake_thread() {
  if (!thread_.joinable()) {
    const BlockedSignals for_the_thread;
    thread_ = std::thread([this] { serve(); });
  }
  work_arrived_.notify_one();
}

void Engine::serve() {
  Lock lock(mutex_);
  for (;;) {
    work_arrived_.wait(lock, [this] { return stopped_ || (!is_driven() && has_work()); });
    if (stopped_) return;
    if (queue_.empty()) {
      thread_moves_transfers_ = true;
      drive(lock, nullptr, [this] { move_transfers_until(nullptr); });
      thread_moves_transfers_ = false;
      continue;
    }
    const std::shared_ptr<Task> task = std::move(queue_.front());
    queue_.pop_front();
    has_queued_ = !queue_.empty();
    Collective& collective = *task->collective;
    const bool succeeded = drive(lock, &collective, [&] { perform(collective); });
    task->collective.reset();
    task->succeeded = succeeded;
    task_ended_.notify_all();
  }
}

template <class Work>
bool Engine::drive(Lock& lock, const Collective* collective, const Work& work) {
  driver_ = std::this_thread::get_id();
  const bool on_callers_thread = driver_ != thread_.get_id();
  context_.waiter.set_interrupt_check(on_callers_thread ? &interrupt_check_ : nullptr);
  lock.unlock();
  std::optional<std::string> cause;
  std::exception_ptr interruption;
  // The agent is not told of transfers that move in the background, because no caller is blocked.
  const bool is_waiting = collective != nullptr || on_callers_thread;
  if (is_waiting) {
    context_.job->record_waiting(collective != nullptr ? name_of(collective->signature().kind)
                                                       : kTransfer);
  }
  try {
    context_.waiter.check_health();
    work();
  } catch (const Interruption& interrupted) {
    interruption = interrupted.thrown;
    interrupted_ = true;
    cause = blame_self("was interrupted");
  } catch (const Error& error) {
    cause = error.what();
  } catch (const std::exception& error) {
    // A peer's failure can cause this error, since its memory and its keys go with it. In that
    // case, report the peer's failure.
    cause = context_.page.has_failure() ? context_.page.failure()
                                        : blame_self(fmt::format("failed: {}", error.what()));
  }
  if (is_waiting) context_.job->record_waiting({});
  context_.waiter.set_group_state(nullptr);
  lock.lock();
  driver_ = {};
  if (cause) record_failure(name_of(collective), *cause);
  if (failure_) {
    stop();
  } else if (has_work()) {
    wake_thread();
  }
  if (interruption) std::rethrow_exception(interruption);
  return !cause;
}

void Engine::perform(Collective& collective) {
  context_.job->record_entry();
  collective.run();
  context_.job->record_progress(++operations_);
}

// Returns early if a collective is queued. That collective's waits then keep the transfers moving.
void Engine::move_transfers_until(const Task* task) {
  transfers_.advance();
  PredicateCondition done([this, task] {
    return has_queued_ || (task != nullptr ? task->succeeded.load() : transfers_.empty());
  });
  context_.waiter.wait(done);
}

std::string Engine::blame_self(std::string_view action) const {
  return fmt::format("{} {}", context_.rank_map.describe(context_.rank_map.rank()), action);
}

void Engine::record_failure(std::string_view operation, const std::string& cause) {
  if (failure_) return;
  cause_ = cause;
  failure_ = fmt::format("{} failed on {}: {}", operation,
                         context_.rank_map.describe(context_.rank_map.rank()), cause);
}

void Engine::fail(Lock& lock, std::string_view operation, const std::string& cause) {
  record_failure(operation, cause);
  if (!is_driven()) return stop();
  context_.waiter.cancel();
  // When this is called from an interrupt check, this thread is the driver and must not wait for
  // itself. It stops the engine after the check returns.
  if (driver_ != std::this_thread::get_id()) task_ended_.wait(lock, [this] { return stopped_; });
}

// Each worker that fails tells its host and every rank that it is connected to, so the failure
// reaches the whole job even if this process lives on.
void Engine::stop() {
  if (std::exchange(stopped_, true)) return;
  context_.page.report_failure(cause_);
  // The GPU work is aborted after the report, so that a peer whose work this cuts short finds the
  // reason.
  gpu_->abandon();
  if (context_.network) {
    ucx::ControlMessage failure_message;
    cause_.copy(failure_message.text, sizeof failure_message.text - 1);
    context_.network->abandon(failure_message);
  }
  for (const auto& task : std::exchange(queue_, {})) task->collective.reset();
  work_arrived_.notify_all();
  task_ended_.notify_all();
}

}  // namespace platoon::collectives
