// The GPU back end of engine/gpu_backend.hpp. For each collective it starts an Engine task that
// watches the peers, puts the work on the worker's own CUDA stream after the caller's work, and
// tells the task when the GPU has finished. Sends and receives go to GpuTransfers.

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <variant>

#include <platoon/error.hpp>

#include "collectives/common/threads.hpp"
#include "collectives/engine/engine.hpp"
#include "collectives/engine/gpu_backend.hpp"
#include "collectives/gpu/arbiter.hpp"
#include "collectives/gpu/gpu_transfers.hpp"
#include "collectives/gpu/operation.hpp"
#include "collectives/gpu/path.hpp"

namespace platoon::collectives::gpu {
namespace {

using cuda::check;
using cuda::ContextGuard;
using cuda::driver;

// A caller that has this many unfinished collectives waits for the oldest.
constexpr std::size_t kMostUnfinished = 512;
// How long closing a failed worker waits for its stream.
constexpr std::chrono::seconds kTimeToDrain{5};

// Whether a worker of this process ended with a failure that no call was left to throw.
std::atomic<bool> has_unreported_failure = false;

bool drains_in_time(CUstream stream) {
  const Clock::time_point end = Clock::now() + kTimeToDrain;
  while (driver().StreamQuery(stream) == CUDA_ERROR_NOT_READY) {
    if (Clock::now() >= end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

// NCCL connects ranks when an algorithm first needs them, and picks the algorithm by operation and
// size. Calls with the same key therefore need the same connections.
std::uint64_t connection_key(const Signature& signature, std::size_t largest_count) {
  std::uint64_t key = std::bit_width(signature.count + largest_count);
  for (const int field : {static_cast<int>(signature.kind), static_cast<int>(signature.form),
                          static_cast<int>(signature.type), static_cast<int>(signature.op)}) {
    key = mix(key, field);
  }
  return key;
}

class CudaBackend final : public Backend, public std::enable_shared_from_this<CudaBackend> {
 public:
  explicit CudaBackend(Engine& engine) : engine_(engine), context_(engine.context()) {}

  std::shared_ptr<Task> start(const std::shared_ptr<Executor>& group, const Call& call,
                              const Signature& signature, bool holds_stream) override {
    engine_.check_usable();
    if (enqueuing_thread_ == std::this_thread::get_id()) {
      throw Error("an operation cannot start from the interrupt check of another");
    }
    const std::lock_guard lock(enqueue_mutex_);
    enqueuing_thread_ = std::this_thread::get_id();
    const std::shared_ptr<void> until_return(
        nullptr, [this](void*) { enqueuing_thread_ = std::thread::id(); });

    auto task = std::make_shared<Task>();
    run_or_fail_worker(engine_, signature, [&] {
      const ContextGuard context_guard(device_for(call));
      const cuda::Owned<CUevent> ended = next_event();
      // The task must start first. Adding the GPU work can block until a failure, and only the task
      // detects failures.
      const auto operation = std::make_shared<GpuOperation>(engine_, group, signature);
      task->collective = operation;
      engine_.start(task);
      unfinished_.emplace_back(task, ended);
      if (holds_stream) last_without_handle_ = task;
      add(*operation, call, ended, holds_stream);
    });
    return task;
  }

  std::shared_ptr<Task> start_transfer(const std::shared_ptr<Task>& transfer,
                                       const Call& call) override {
    std::shared_ptr<Task> task;
    engine_.check_usable();
    run_or_fail_worker(engine_, Signature(transfer->message.signature), [&] {
      const cuda::CudaDevice& device = device_for(call);
      const ContextGuard context_guard(device);
      const std::lock_guard lock(transfers_mutex_);
      if (!gpu_transfers_) gpu_transfers_.emplace(engine_, device, aborter_, unfinished_transfers_);
      task = gpu_transfers_->start(transfer, stream_of(call));
    });
    return task;
  }

  bool has_transfers() const override { return unfinished_transfers_ > 0; }

  void drain() override {
    if (enqueuing_thread_ == std::this_thread::get_id()) return;
    std::unique_lock lock(enqueue_mutex_, std::try_to_lock);
    const std::shared_ptr<Task> task = lock ? std::exchange(last_without_handle_, {}) : nullptr;
    lock = {};
    if (task && !engine_.wait_nothrow(*task)) has_unreported_failure = true;
  }

  void abandon() override { aborter_.start(); }

  void close() override {
    // `close` was called from the interrupt check of a wait, which still uses the GPU. The next
    // `close` frees the resources.
    if (enqueuing_thread_ == std::this_thread::get_id()) return;
    const std::scoped_lock lock(enqueue_mutex_, transfers_mutex_);
    if (!device_ || leaked_self_) return;
    const ContextGuard context_guard(*device_);
    watcher_.join();
    gpu_transfers_.reset();
    if (resources_ && !drains_in_time(resources_->queue.stream())) {
      // Freeing would block on that stream, and the aborter may still release it, so leak
      // everything.
      leaked_self_ = shared_from_this();
      return;
    }
    aborter_.finish();
    unfinished_.clear();
    paths_.clear();
    started_.reset();
    resources_.reset();
  }

 private:
  // The path of one group, and what this worker keeps for using it.
  struct GroupPath {
    GroupPath(GpuPath opened, const GpuResources& resources, const Executor& group)
        : path(std::move(opened)) {
      if (!path.algorithms) return;
      dispatch.emplace(*path.algorithms, resources.work_area(WorkArea::fusion), group.rank(),
                       group.size());
    }
    GpuPath path;
    // Empty if the group's data goes through host memory.
    std::optional<Dispatch> dispatch;
    std::set<std::uint64_t> connection_keys;
  };

  const cuda::CudaDevice& device_for(const Call& call) {
    std::call_once(opened_, [this] { open_device(); });
    const ContextGuard context_guard(*device_);
    for_each_buffer(call, [this](const ConstBuffer& buffer) { device_->check_buffer(buffer); });
    cuda::CudaDevice::check_stream(stream_of(call));
    return *device_;
  }

  // A program may exit as soon as its stream is done, before its peers know that. The exit hook
  // therefore waits for the last collective, and exits with 1 if a failure was never reported.
  void open_device() {
    device_.emplace(context_.job->cuda_device());
    ::on_exit(
        [](int status, void* argument) {
          const std::unique_ptr<ExitHookState> state(static_cast<ExitHookState*>(argument));
          if (status != 0 || state->guard.in_child()) return;
          if (const auto backend = state->backend.lock()) backend->drain();
          if (!has_unreported_failure) return;
          std::fflush(nullptr);
          std::_Exit(1);
        },
        new ExitHookState{weak_from_this()});
  }

  // Returns an event for the next collective, and reuses that of a finished one if it can.
  cuda::Owned<CUevent> next_event() {
    if (unfinished_.size() == kMostUnfinished) engine_.wait(*unfinished_.front().first);
    if (unfinished_.empty() || !unfinished_.front().first->succeeded) return device_->make_event();
    cuda::Owned<CUevent> reused = std::move(unfinished_.front().second);
    unfinished_.pop_front();
    return reused;
  }

  // Puts the call's work on the GPU, and records `ended` behind it.
  void add(GpuOperation& operation, const Call& call, const cuda::Owned<CUevent>& ended,
           bool holds_stream) {
    GroupPath& group_path = path_for(operation);
    std::size_t largest_count = 0;
    if (group_path.dispatch && is_uneven_all_to_all(operation.signature())) {
      operation.take_step(
          [&](Executor& group) { largest_count = group.agree_on_uneven_counts(call); });
    }
    // Wait for all members first if NCCL may connect in this call. A thread that waits for a peer
    // inside NCCL cannot be interrupted, and makes an abort unsafe.
    const bool may_connect =
        group_path.path.communicator != nullptr &&
        group_path.connection_keys.insert(connection_key(operation.signature(), largest_count))
            .second;
    if (may_connect || !group_path.dispatch) wait_([&] { return operation.have_all_arrived(); });
    let_sends_pass(operation);

    const GpuArbiter::Permit permit = arbiter_.acquire_for_collective(wait_);
    CUstream own = resources_->queue.stream();
    CUstream callers = stream_of(call);
    check(driver().EventRecord(started_.get(), callers), "use the buffers' stream");
    check(driver().StreamWaitEvent(own, started_.get(), 0), "wait for the buffers' stream");
    if (group_path.dispatch) {
      group_path.dispatch->run(call, largest_count);
    } else {
      run_in_host_memory(operation, call, resources_->queue);
    }
    if (resources_->arena) resources_->arena->end_operation();
    check(driver().EventRecord(ended.get(), own), "record a CUDA event");
    if (holds_stream)
      check(driver().StreamWaitEvent(callers, ended.get(), 0), "hold the buffers' stream");
    report_end(operation, ended, group_path.path.communicator, permit);
  }

  // Returns the path of the operation's group, and opens it in the group's first operation.
  GroupPath& path_for(GpuOperation& operation) {
    const std::uint32_t number = operation.group().group_state().group;
    if (const auto found = paths_.find(number); found != paths_.end()) return found->second;
    // The queue is idle once the earlier operations have finished.
    wait_([&] { return operation.have_all_arrived(); });
    const GpuArbiter::Permit permit = arbiter_.acquire_for_collective(wait_);
    if (!resources_) {
      started_ = device_->make_event();
      resources_.emplace(*device_, context_.tuning, wait_);
    }
    GpuPath path = open_path(context_, operation, *resources_, aborter_);
    return paths_.try_emplace(number, std::move(path), *resources_, operation.group())
        .first->second;
  }

  // A peer may need one of this process's pending sends before it can join this collective, and the
  // collective could block that send on the GPU. So wait a short time for the sends to finish or
  // all members to arrive, and otherwise copy the sends' data to host memory.
  void let_sends_pass(const GpuOperation& operation) {
    if (arbiter_.sends().empty()) return;
    const Clock::time_point end = Clock::now() + context_.tuning.gpu_message_timeout;
    wait_([&] {
      return operation.have_all_arrived() || arbiter_.sends().empty() || Clock::now() >= end;
    });
    if (operation.have_all_arrived()) return;
    for (const auto& send : arbiter_.sends()) send->copy_to_host(wait_);
  }

  // Has the watcher thread tell the operation when the GPU reaches `event`. The permit is held
  // until then.
  void report_end(const GpuOperation& operation, const cuda::Owned<CUevent>& event,
                  nccl::Comm* nccl, const GpuArbiter::Permit& permit) {
    watcher_.post({}, [this, signature = operation.signature(), ended = operation.ended(), event,
                       nccl, permit] {
      run_or_fail_worker_nothrow(engine_, signature, [&] {
        const ContextGuard context_guard(*device_);
        wait_([&] {
          return (nccl == nullptr || nccl->is_healthy()) &&
                 cuda::is_ready(driver().EventQuery(event.get()));
        });
        *ended = true;
      });
    });
  }

  struct ExitHookState {
    std::weak_ptr<CudaBackend> backend;
    ForkGuard guard;
  };

  Engine& engine_;
  EngineContext& context_;
  GpuArbiter& arbiter_ = GpuArbiter::of_this_process();
  const GpuArbiter::WaitFunction wait_ = [this](const auto& is_ready) { engine_.poll(is_ready); };
  std::once_flag opened_;
  std::optional<cuda::CudaDevice> device_;
  StreamAborter aborter_;

  // Guards `gpu_transfers_`.
  std::mutex transfers_mutex_;
  std::atomic<int> unfinished_transfers_ = 0;
  std::optional<GpuTransfers> gpu_transfers_;

  // Keeps collectives in the same order on the GPU and in the Engine, and guards all members below.
  std::mutex enqueue_mutex_;
  std::atomic<std::thread::id> enqueuing_thread_;
  std::optional<GpuResources> resources_;
  std::map<std::uint32_t, GroupPath> paths_;
  cuda::Owned<CUevent> started_;
  // The started collectives, oldest first, each with the event that marks its end. Finished ones
  // stay at the front until a new collective reuses their event.
  std::deque<std::pair<std::shared_ptr<Task>, cuda::Owned<CUevent>>> unfinished_;
  std::shared_ptr<Task> last_without_handle_;
  // Set if the stream was stuck at `close`. It keeps this object alive until the process ends.
  std::shared_ptr<CudaBackend> leaked_self_;
  // The one thread that asks the GPU whether collectives have ended.
  SerialQueues<std::monostate> watcher_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(Engine& engine) {
  return std::make_shared<CudaBackend>(engine);
}

}  // namespace platoon::collectives::gpu
