#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "collectives/common/fork.hpp"
#include "collectives/engine/gpu_backend.hpp"
#include "collectives/engine/task.hpp"
#include "collectives/engine/transfers.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Runs one worker's operations and keeps its first failure.
//
// One thread at a time is the driver, and only it touches the Context. A blocking call that finds
// the engine idle drives on the caller's thread, with no hand-over. Anything else is queued for a
// thread that starts when first needed. Collectives run one after another in the order of their
// calls; sends and receives move along during every wait.
class Engine {
 public:
  Engine(std::unique_ptr<JobHandle> job, const Tuning& tuning);
  ~Engine();

  EngineContext& context() { return context_; }
  gpu::Backend& gpu() { return *gpu_; }
  bool in_forked_child() const { return fork_guard_.in_child(); }
  void set_interrupt_check(std::function<void()> check) { interrupt_check_ = std::move(check); }
  // The groups that a worker belongs to have different numbers.
  std::uint32_t unused_group() const { return unused_group_; }
  void use_group(std::uint32_t group) { unused_group_ = group + 1; }

  // These throw the worker's first failure.
  void run(Collective& collective);
  void start(const std::shared_ptr<Task>& task);
  void run_transfer(const std::shared_ptr<Task>& task);
  // As `wait`, and the agent sees that this worker is in a send or a receive.
  void wait_in_transfer(const Task& task);
  bool wait(const Task& task, Clock::time_point deadline = Clock::time_point::max());
  // For a caller that waits for the GPU while the Engine watches the peers.
  // Like `wait`, it throws only once the Engine has let go of all that it was lent.
  void poll(const std::function<bool()>& is_ready);
  void check_usable();
  // Throws only a failure. An engine that was closed in good order has none.
  void check_not_failed();
  // Throws in a forked child.
  void check_process() const;
  // For a task that others carry out, and that was not started here.
  void finish(Task& task);
  // Whether the interrupt check has thrown. Its exception is then the one to pass on.
  bool was_interrupted() const { return interrupted_; }
  // Waits where nothing may be thrown. Prints a failure that no caller has seen, and returns false.
  bool wait_nothrow(const Task& task);

  // Fails the worker, and through it the job's other workers, for something that this one did.
  [[noreturn]] void refuse(std::string_view operation, std::string_view action);
  // As `refuse`, with a cause that names its own ranks.
  [[noreturn]] void report(std::string_view operation, const std::string& cause);
  // As `refuse`, but it does not throw.
  void abort(std::string_view action);
  // Returns once the library has let go of the task's buffers; fails the worker if it had not yet.
  void cancel(const Task& task, std::string_view action);
  // Cancels what is unfinished, and leaves the network. Later calls fail.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  [[noreturn]] void throw_failure();
  void throw_if_unusable();
  // Fails the worker if the user's check throws. Called without the lock.
  void check_for_interrupt();
  bool is_driven() const { return driver_ != std::thread::id(); }
  bool is_idle() const { return !is_driven() && queue_.empty(); }
  bool has_work() const { return !queue_.empty() || !transfers_.empty(); }
  void enqueue(const std::shared_ptr<Task>& task);
  void wake_thread();
  void serve();
  // Does `work` as the driver, with the lock released, and says whether it succeeded.
  template <class Work>
  bool drive(Lock& lock, const Collective* collective, const Work& work);
  void perform(Collective& collective);
  void move_transfers_until(const Task* task);
  void record_failure(std::string_view operation, const std::string& cause);
  void fail(Lock& lock, std::string_view operation, const std::string& cause);
  void stop();
  std::string blame_self(std::string_view action) const;

  const ForkGuard fork_guard_;
  EngineContext context_;
  Transfers transfers_;
  const std::shared_ptr<gpu::Backend> gpu_ = gpu::make_backend(*this);
  std::atomic<bool> interrupted_ = false;
  std::function<void()> interrupt_check_;
  std::uint64_t operations_ = 0;
  std::atomic<std::uint32_t> unused_group_ = 1;
  // Several threads may close at once.
  std::mutex closing_;

  // Guards all below.
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable task_ended_;
  std::thread::id driver_;
  bool thread_moves_transfers_ = false;
  std::deque<std::shared_ptr<Task>> queue_;
  // Lets a driver that waits only for transfers see the queue without the lock.
  std::atomic<bool> has_queued_ = false;
  // The whole message, and the part of it that other workers are told.
  std::optional<std::string> failure_;
  std::string cause_;
  bool failure_thrown_ = false;
  // Set once no buffer is in use any more; every unfinished task has then failed.
  bool stopped_ = false;
  bool closed_in_order_ = false;
  std::thread thread_;
};

}  // namespace platoon::collectives
