#pragma once

// The Engine runs one worker's operations in order, and keeps the worker's first failure.
//
// One thread at a time is the "driver" (which has nothing to do with the GPU's driver), and only it
// touches the EngineContext. A blocking call that finds the engine idle becomes the driver, so it
// runs on the caller's thread. Other calls are queued for the engine's own thread, which starts
// when it is first needed. Collectives run one after another in the order of their calls. Sends and
// receives ("transfers") make progress during every wait.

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

class Engine {
 public:
  Engine(std::unique_ptr<JobHandle> job, const Tuning& tuning);
  ~Engine();

  EngineContext& context() { return context_; }
  gpu::Backend& gpu() { return *gpu_; }
  bool in_forked_child() const { return fork_guard_.in_child(); }
  void set_interrupt_check(std::function<void()> check) { interrupt_check_ = std::move(check); }
  // Each group that a worker belongs to has a different number. These give the next free number,
  // and record one as taken.
  std::uint32_t unused_group() const { return unused_group_; }
  void use_group(std::uint32_t group) { unused_group_ = group + 1; }

  // The methods from here to `check_usable` throw the worker's first failure, if it has one.
  void run(Collective& collective);
  void start(const std::shared_ptr<Task>& task);
  void run_transfer(const std::shared_ptr<Task>& task);
  // Waits like `wait`, and meanwhile tells the agent that this worker is in a send or a receive.
  void wait_in_transfer(const Task& task);
  // Returns false if the deadline passes first.
  bool wait(const Task& task, Clock::time_point deadline = Clock::time_point::max());
  // Polls `is_ready`, for a caller that waits for the GPU while the Engine watches the peers. Like
  // `wait`, it throws only once the Engine has stopped using the caller's buffers.
  void poll(const std::function<bool()>& is_ready);
  void check_usable();
  // Like `check_usable`, but it does not throw for an engine that was closed without a failure.
  void check_not_failed();
  // Throws in a forked child.
  void check_process() const;
  // Marks a task as succeeded. It is for tasks that the Engine does not run itself.
  void finish(Task& task);
  // Whether the user's interrupt check has thrown. Callers then pass that exception on unchanged.
  bool was_interrupted() const { return interrupted_; }
  // Waits for a task where exceptions cannot be thrown, as in a destructor. If there is a failure
  // that no caller has seen, this prints it and returns false.
  bool wait_nothrow(const Task& task);

  // Fails this worker, and through it the job's other workers, and throws the failure. `action`
  // says what this worker did, and completes the phrase "rank R on HOST ...".
  [[noreturn]] void refuse(std::string_view operation, std::string_view action);
  // Like `refuse`, but `cause` is a complete text that names the ranks at fault.
  [[noreturn]] void report(std::string_view operation, const std::string& cause);
  // Like `refuse`, but it does not throw.
  void abort(std::string_view action);
  // Returns once the library has stopped using the task's buffers. If the task is unfinished, this
  // fails the worker.
  void cancel(const Task& task, std::string_view action);
  // Cancels unfinished operations, and closes the network. Later calls fail.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  [[noreturn]] void throw_failure();
  void throw_if_unusable();
  // Calls the user's interrupt check, and fails the worker if it throws. The caller must not hold
  // the lock.
  void check_for_interrupt();
  bool is_driven() const { return driver_ != std::thread::id(); }
  bool is_idle() const { return !is_driven() && queue_.empty(); }
  bool has_work() const { return !queue_.empty() || !transfers_.empty(); }
  void enqueue(const std::shared_ptr<Task>& task);
  void wake_thread();
  void serve();
  // Runs `work` as the driver, with the lock released, and returns whether it succeeded.
  template <class Work>
  bool drive(Lock& lock, const Collective* collective, const Work& work);
  void perform(Collective& collective);
  void move_transfers_until(const Task* task);
  void record_failure(std::string_view operation, const std::string& cause);
  void fail(Lock& lock, std::string_view operation, const std::string& cause);
  void stop();
  // Returns "rank R on HOST " followed by `action`.
  std::string blame_self(std::string_view action) const;

  const ForkGuard fork_guard_;
  EngineContext context_;
  Transfers transfers_;
  const std::shared_ptr<gpu::Backend> gpu_ = gpu::make_backend(*this);
  std::atomic<bool> interrupted_ = false;
  std::function<void()> interrupt_check_;
  std::uint64_t operations_ = 0;
  std::atomic<std::uint32_t> unused_group_ = 1;
  // Serialises the end of `close`, which several threads may call at once.
  std::mutex closing_;

  // Guards all members below.
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable task_ended_;
  std::thread::id driver_;
  bool thread_moves_transfers_ = false;
  std::deque<std::shared_ptr<Task>> queue_;
  // Whether `queue_` has tasks. A driver that waits only for transfers reads it without the lock.
  std::atomic<bool> has_queued_ = false;
  // `failure_` is the whole message. `cause_` is the part of it that other workers are told.
  std::optional<std::string> failure_;
  std::string cause_;
  bool failure_thrown_ = false;
  // Set once the Engine uses no caller's buffer any more. Every unfinished task has then failed.
  bool stopped_ = false;
  bool closed_in_order_ = false;
  std::thread thread_;
};

}  // namespace platoon::collectives
