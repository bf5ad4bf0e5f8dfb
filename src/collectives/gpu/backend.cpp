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

#include "collectives/common/lanes.hpp"
#include "collectives/engine/engine.hpp"
#include "collectives/engine/gpu_backend.hpp"
#include "collectives/gpu/failure.hpp"
#include "collectives/gpu/gate.hpp"
#include "collectives/gpu/host_path.hpp"
#include "collectives/gpu/messenger.hpp"
#include "collectives/gpu/path.hpp"

namespace platoon::collectives::gpu {
namespace {

using cuda::check;
using cuda::driver;
using Visit = cuda::Device::Visit;

// A caller that is this far ahead of the GPU waits for it.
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

// Calls with the same key need the same connections of NCCL's, which picks its algorithm by size.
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
    if (adder_ == std::this_thread::get_id()) {
      throw Error("an operation cannot start from the interrupt check of another");
    }
    const std::lock_guard lock(adding_);
    adder_ = std::this_thread::get_id();
    const std::shared_ptr<void> until_return(nullptr,
                                             [this](void*) { adder_ = std::thread::id(); });

    auto task = std::make_shared<Task>();
    failing_the_worker(engine_, signature, [&] {
      const Visit visit(device_for(call));
      const cuda::Owned<CUevent> ended = next_event();
      // The task starts first: adding work can block, until a failure that only the task notices.
      const auto operation = std::make_shared<Operation>(engine_, group, signature);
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
    failing_the_worker(engine_, Signature(transfer->message.signature), [&] {
      const cuda::Device& device = device_for(call);
      const Visit visit(device);
      const std::lock_guard lock(messaging_);
      if (!messenger_) messenger_.emplace(engine_, device, rescue_, transfers_);
      task = messenger_->start(transfer, stream_of(call));
    });
    return task;
  }

  bool has_transfers() const override { return transfers_ > 0; }

  void drain() override {
    if (adder_ == std::this_thread::get_id()) return;
    std::unique_lock lock(adding_, std::try_to_lock);
    const std::shared_ptr<Task> task = lock ? std::exchange(last_without_handle_, {}) : nullptr;
    lock = {};
    if (task && !engine_.settle(*task)) has_unreported_failure = true;
  }

  void abandon() override { rescue_.start(); }

  void close() override {
    // The wait that called this interrupt check still uses the GPU. The next `close` leaves it.
    if (adder_ == std::this_thread::get_id()) return;
    const std::scoped_lock lock(adding_, messaging_);
    if (!device_ || left_behind_) return;
    const Visit visit(*device_);
    watcher_.join();
    messenger_.reset();
    if (equipment_ && !drains_in_time(equipment_->queue.stream())) {
      // Freeing would wait for that stream, which the rescue may yet release.
      left_behind_ = shared_from_this();
      return;
    }
    rescue_.finish();
    unfinished_.clear();
    members_.clear();
    started_.reset();
    equipment_.reset();
  }

 private:
  // This worker's part in one group.
  struct Member {
    Member(Path opened, const Equipment& equipment, const Executor& group)
        : path(std::move(opened)) {
      if (!path.algorithms) return;
      dispatch.emplace(*path.algorithms, equipment.room(Equipment::Room::fusion), group.rank(),
                       group.size());
    }
    Path path;
    // Empty where data goes through host memory.
    std::optional<Dispatch> dispatch;
    std::set<std::uint64_t> connection_keys;
  };

  const cuda::Device& device_for(const Call& call) {
    std::call_once(opened_, [this] { open_device(); });
    const Visit visit(*device_);
    for_each_buffer(call, [this](const ConstBuffer& buffer) { device_->check_buffer(buffer); });
    cuda::Device::check_stream(stream_of(call));
    return *device_;
  }

  // A program may exit as soon as its stream is done, when its peers have yet to hear of that.
  void open_device() {
    device_.emplace(context_.job->cuda_device());
    ::on_exit(
        [](int status, void* argument) {
          const std::unique_ptr<Watched> watched(static_cast<Watched*>(argument));
          if (status != 0 || watched->guard.in_child()) return;
          if (const auto backend = watched->backend.lock()) backend->drain();
          if (!has_unreported_failure) return;
          std::fflush(nullptr);
          std::_Exit(1);
        },
        new Watched{weak_from_this()});
  }

  cuda::Owned<CUevent> next_event() {
    if (unfinished_.size() == kMostUnfinished) engine_.wait(*unfinished_.front().first);
    if (unfinished_.empty() || !unfinished_.front().first->succeeded) return device_->make_event();
    cuda::Owned<CUevent> reused = std::move(unfinished_.front().second);
    unfinished_.pop_front();
    return reused;
  }

  void add(Operation& operation, const Call& call, const cuda::Owned<CUevent>& ended,
           bool holds_stream) {
    Member& member = member_of(operation);
    std::size_t largest_count = 0;
    if (member.dispatch && is_uneven_all_to_all(operation.signature())) {
      operation.take_step(
          [&](Executor& group) { largest_count = group.agree_on_uneven_counts(call); });
    }
    // A thread that waits for a peer inside NCCL hears no interrupt, and makes an abort unsafe.
    const bool may_connect =
        member.path.communicator != nullptr &&
        member.connection_keys.insert(connection_key(operation.signature(), largest_count)).second;
    if (may_connect || !member.dispatch) wait_([&] { return operation.have_all_arrived(); });
    let_sends_pass(operation);

    const Gate::Turn turn = gate_.enter_with_collective(wait_);
    CUstream own = equipment_->queue.stream();
    CUstream callers = stream_of(call);
    check(driver().EventRecord(started_.get(), callers), "use the buffers' stream");
    check(driver().StreamWaitEvent(own, started_.get(), 0), "wait for the buffers' stream");
    if (member.dispatch) {
      member.dispatch->run(call, largest_count);
    } else {
      run_in_host_memory(operation, call, equipment_->queue);
    }
    if (equipment_->arena) equipment_->arena->end_operation();
    check(driver().EventRecord(ended.get(), own), "record a CUDA event");
    if (holds_stream)
      check(driver().StreamWaitEvent(callers, ended.get(), 0), "hold the buffers' stream");
    report_end(operation, ended, member.path.communicator, turn);
  }

  Member& member_of(Operation& operation) {
    const std::uint32_t number = operation.group().attendance().group;
    if (const auto found = members_.find(number); found != members_.end()) return found->second;
    // The queue is idle once the earlier operations have finished.
    wait_([&] { return operation.have_all_arrived(); });
    const Gate::Turn turn = gate_.enter_with_collective(wait_);
    if (!equipment_) {
      started_ = device_->make_event();
      equipment_.emplace(*device_, context_.tuning, wait_);
    }
    Path path = open_path(context_, operation, *equipment_, rescue_);
    return members_.try_emplace(number, std::move(path), *equipment_, operation.group())
        .first->second;
  }

  // A peer may join this collective only after it has received. Once all have joined, none does.
  void let_sends_pass(const Operation& operation) {
    if (gate_.sends().empty()) return;
    const Clock::time_point end = Clock::now() + context_.tuning.gpu_message_patience;
    wait_([&] {
      return operation.have_all_arrived() || gate_.sends().empty() || Clock::now() >= end;
    });
    if (operation.have_all_arrived()) return;
    for (const auto& send : gate_.sends()) send->evacuate(wait_);
  }

  void report_end(const Operation& operation, const cuda::Owned<CUevent>& event, nccl::Comm* nccl,
                  const Gate::Turn& turn) {
    watcher_.post({}, [this, signature = operation.signature(), ended = operation.ended(), event,
                       nccl, turn] {
      failing_the_worker_quietly(engine_, signature, [&] {
        const Visit visit(*device_);
        wait_([&] {
          return (nccl == nullptr || nccl->is_healthy()) &&
                 cuda::is_ready(driver().EventQuery(event.get()));
        });
        *ended = true;
      });
    });
  }

  struct Watched {
    std::weak_ptr<CudaBackend> backend;
    ForkGuard guard;
  };

  Engine& engine_;
  Context& context_;
  Gate& gate_ = Gate::of_this_process();
  const Gate::Wait wait_ = [this](const auto& is_ready) { engine_.poll(is_ready); };
  std::once_flag opened_;
  std::optional<cuda::Device> device_;
  Rescue rescue_;

  // Guards `messenger_`.
  std::mutex messaging_;
  std::atomic<int> transfers_ = 0;
  std::optional<Messenger> messenger_;

  // Keeps the queue and the Engine in the same order, and guards all below.
  std::mutex adding_;
  std::atomic<std::thread::id> adder_;
  std::optional<Equipment> equipment_;
  std::map<std::uint32_t, Member> members_;
  cuda::Owned<CUevent> started_;
  // In order. Those at the front may have finished, and then give their events to the next.
  std::deque<std::pair<std::shared_ptr<Task>, cuda::Owned<CUevent>>> unfinished_;
  std::shared_ptr<Task> last_without_handle_;
  // Keeps all this until the process ends.
  std::shared_ptr<CudaBackend> left_behind_;
  // The one thread that asks the GPU whether collectives have ended.
  Lanes<std::monostate> watcher_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(Engine& engine) {
  return std::make_shared<CudaBackend>(engine);
}

}  // namespace platoon::collectives::gpu
