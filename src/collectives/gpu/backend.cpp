#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <optional>
#include <thread>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "collectives/cuda/staging.hpp"
#include "collectives/engine/engine.hpp"
#include "collectives/engine/gpu_backend.hpp"
#include "collectives/gpu/path.hpp"
#include "collectives/gpu/rescue.hpp"
#include "collectives/gpu/steps.hpp"

namespace platoon::collectives::gpu {
namespace {

using cuda::check;
using cuda::driver;
using Visit = cuda::Device::Visit;

// A caller that is this far ahead of the GPU waits for it.
constexpr std::size_t kMostUnfinished = 512;
// How long an error of the GPU waits for news of a dead peer.
constexpr std::chrono::seconds kGraceAfterError{1};

// Whether a worker of this process ended with a failure that no call was left to throw.
std::atomic<bool> has_unreported_failure = false;

class CudaBackend final : public Backend, public std::enable_shared_from_this<CudaBackend> {
 public:
  explicit CudaBackend(Engine& engine) : engine_(engine), context_(engine.context()) {}

  std::shared_ptr<Task> start(const std::shared_ptr<Executor>& group, const Call& call,
                              const Signature& signature, bool holds_stream) override {
    engine_.check_usable();
    const std::lock_guard lock(adding_);
    return failing_the_worker(call, [&] {
      const Visit visit(device_for(call));
      Member& member = member_of(group, signature);
      const std::size_t largest_count = agree_on_counts(group, call, signature);
      const std::shared_ptr<Operation> operation = next_operation();
      // The task starts first: adding work can block, until a failure that only the task notices.
      const std::shared_ptr<Task> task = watch(group, signature, member, operation);
      unfinished_.emplace_back(task, operation);
      if (holds_stream) last_without_handle_ = task;
      add(member, call, largest_count, *operation, holds_stream);
      return task;
    });
  }

  std::shared_ptr<Stager> stage(const Task& transfer, const Call& call) override {
    engine_.check_usable();
    return failing_the_worker(call, [&] {
      const Visit visit(device_for(call));
      const std::lock_guard lock(opening_);
      if (!staging_) staging_.emplace(*device_, context_.tuning.gpu_piece_bytes);
      return staging_->stage(transfer, stream_of(call));
    });
  }

  void drain() override {
    std::unique_lock lock(adding_, std::try_to_lock);
    const std::shared_ptr<Task> task = lock ? std::exchange(last_without_handle_, {}) : nullptr;
    lock = {};
    if (task && !engine_.settle(*task)) has_unreported_failure = true;
  }

  void abandon() override {
    if (equipment_) rescue_.emplace(*equipment_, adding_);
  }

  void close() override {
    rescue_.reset();
    const std::scoped_lock lock(adding_, opening_);
    staging_.reset();
    if (!equipment_) return;
    const Visit visit(equipment_->device);
    // Every member has finished every operation, and unlike ncclCommDestroy this waits for none.
    for (const auto& communicator : equipment_->communicators) communicator->abort();
    unfinished_.clear();
    members_.clear();
    started_.reset();
    equipment_.reset();
  }

 private:
  // This worker's part in one group.
  struct Member {
    Member(Path opened, const Equipment& equipment, const Executor& group)
        : path(std::move(opened)),
          dispatch(*path.algorithms, equipment.room(Equipment::Room::fusion), group.rank(),
                   group.size()) {}
    Path path;
    Dispatch dispatch;
  };

  struct Operation {
    cuda::Owned<CUevent> ended;
    // Until then the event stands for an earlier operation, or none.
    std::atomic<bool> added = false;
  };

  // Whatever stops an operation halfway leaves the peers out of step.
  template <class Work>
  std::invoke_result_t<Work> failing_the_worker(const Call& call, const Work& work) {
    try {
      return blaming_a_dead_peer(work);
    } catch (const std::exception& error) {
      if (engine_.was_interrupted()) throw;
      engine_.refuse(name_of(call.kind, call.form), fmt::format("failed: {}", error.what()));
    }
  }

  // Reading the arena of a worker that has died can fail before the agent has told of that death.
  template <class Work>
  std::invoke_result_t<Work> blaming_a_dead_peer(const Work& work) const {
    try {
      return work();
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      const Roster& roster = context_.roster;
      const Clock::time_point end = Clock::now() + kGraceAfterError;
      while (roster.local_size() > 1 && Clock::now() < end) {
        context_.waiter.check_health();
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
      for (int rank = 0; rank < roster.size(); ++rank) {
        if (!roster.is_local(rank) || !context_.job->has_ended(rank)) continue;
        throw std::runtime_error(fmt::format("{}; {} has exited, which may be why", error.what(),
                                             roster.describe(rank)));
      }
      throw;
    }
  }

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

  // Runs on the Engine after all earlier operations, so the queue is idle.
  void run_steps(const std::shared_ptr<Executor>& group, const Signature& signature,
                 std::function<void()> take) {
    Steps steps(group, signature, std::move(take));
    engine_.run(steps);
  }

  Member& member_of(const std::shared_ptr<Executor>& group, const Signature& signature) {
    const std::uint32_t number = group->attendance().group;
    if (const auto found = members_.find(number); found != members_.end()) return found->second;
    run_steps(group, signature, [&] {
      const Visit visit(*device_);
      if (!equipment_) {
        started_ = device_->make_event();
        equipment_.emplace(*device_, context_.tuning);
      }
      equipment_->queue.set_wait(
          [&](const auto& is_ready) { wait_for_gpu(context_.waiter, *group, is_ready); });
      members_.try_emplace(number, open_path(context_, *group, *equipment_), *equipment_, *group);
      equipment_->queue.set_wait([this](const auto& is_ready) { engine_.poll(is_ready); });
    });
    return members_.at(number);
  }

  std::size_t agree_on_counts(const std::shared_ptr<Executor>& group, const Call& call,
                              const Signature& signature) {
    std::size_t largest = 0;
    if (is_uneven_all_to_all(signature)) {
      run_steps(group, signature, [&] { largest = group->agree_on_uneven_counts(call); });
    }
    return largest;
  }

  std::shared_ptr<Operation> next_operation() {
    if (unfinished_.size() == kMostUnfinished) engine_.wait(*unfinished_.front().first);
    if (unfinished_.empty() || !unfinished_.front().first->succeeded) {
      auto fresh = std::make_shared<Operation>();
      fresh->ended = device_->make_event();
      return fresh;
    }
    std::shared_ptr<Operation> reused = std::move(unfinished_.front().second);
    unfinished_.pop_front();
    reused->added = false;
    return reused;
  }

  // The last barrier vouches that no member's work was cut short, and so that what came from it is
  // right. It also keeps each member, and its arena, there until all have finished.
  std::shared_ptr<Task> watch(const std::shared_ptr<Executor>& group, const Signature& signature,
                              const Member& member, const std::shared_ptr<Operation>& operation) {
    auto task = std::make_shared<Task>();
    task->collective = std::make_shared<Steps>(
        group, signature, [this, &members = *group, nccl = member.path.communicator, operation] {
          const Visit visit(*device_);
          const auto has_ended = [&] {
            if (nccl != nullptr && !nccl->is_healthy()) return false;
            return operation->added && cuda::is_ready(driver().EventQuery(operation->ended.get()));
          };
          blaming_a_dead_peer([&] { wait_for_gpu(context_.waiter, members, has_ended); });
          context_.waiter.check_health();
          members.barrier();
        });
    engine_.start(task);
    return task;
  }

  void add(Member& member, const Call& call, std::size_t largest_count, Operation& operation,
           bool holds_stream) {
    CUstream own = equipment_->queue.stream();
    CUstream callers = stream_of(call);
    check(driver().EventRecord(started_.get(), callers), "use the buffers' stream");
    check(driver().StreamWaitEvent(own, started_.get(), 0), "wait for the buffers' stream");
    member.dispatch.run(call, largest_count);
    if (equipment_->arena) equipment_->arena->end_operation();
    check(driver().EventRecord(operation.ended.get(), own), "record a CUDA event");
    if (holds_stream) {
      check(driver().StreamWaitEvent(callers, operation.ended.get(), 0),
            "hold the buffers' stream");
    }
    operation.added = true;
  }

  struct Watched {
    std::weak_ptr<CudaBackend> backend;
    ForkGuard guard;
  };

  Engine& engine_;
  Context& context_;
  std::once_flag opened_;
  std::optional<cuda::Device> device_;

  // Guards `staging_`.
  std::mutex opening_;
  std::optional<cuda::Staging> staging_;

  // Keeps the queue and the Engine in the same order, and guards all below but `rescue_`.
  std::mutex adding_;
  std::optional<Equipment> equipment_;
  std::map<std::uint32_t, Member> members_;
  cuda::Owned<CUevent> started_;
  // In order. Those at the front may have finished, and then give their events to the next.
  std::deque<std::pair<std::shared_ptr<Task>, std::shared_ptr<Operation>>> unfinished_;
  std::shared_ptr<Task> last_without_handle_;
  std::optional<Rescue> rescue_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(Engine& engine) {
  return std::make_shared<CudaBackend>(engine);
}

}  // namespace platoon::collectives::gpu
