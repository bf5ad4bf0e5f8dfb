#pragma once

// A wrapper for an NCCL communicator, which keeps connecting interruptible and lets another thread
// abort it.

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>

#include "collectives/cuda/queue.hpp"
#include "collectives/nccl/library.hpp"

namespace platoon::collectives::nccl {

// The communicator is in blocking mode. NCCL's non-blocking mode starts a thread for each call, and
// before NCCL 2.26.2 it crashes a thread that uses two communicators. A user can still force that
// mode with NCCL_COMM_BLOCKING=0. Failures throw std::runtime_error.
class Comm {
 public:
  explicit Comm(cuda::Queue::WaitFunction wait) : wait_(std::move(wait)) {}

  // Making the id starts a listener in this process, so one of the members has to make it.
  static UniqueId make_unique_id();
  // Leaves the communicator unconnected if `should_give_up` returns true before NCCL has connected.
  void connect(const cuda::CudaDevice& device, const UniqueId& id, int rank, int size,
               const std::function<bool()>& should_give_up = {});

  // Makes the calls as one NCCL group, and returns once their work is on its stream. A call of a
  // new kind or size may wait for the peers to make theirs. The caller must hold a ContextGuard.
  void submit(const std::function<void(Handle)>& calls);
  // Throws if the result of an NCCL call is an error.
  static void check(Result result);

  // Any thread may call the next two methods. After an asynchronous error, `is_healthy` returns
  // false for a few seconds and only then throws. NCCL tends to notice a dead peer before the agent
  // does, and the delay lets the agent's better explanation arrive.
  bool is_healthy() {
    const Result now = state();
    return now == Result::success || now == Result::in_progress;
  }
  // Ends running work, and frees the communicator. Returns when its kernels have left the stream.
  void abort();

 private:
  Result state();

  const cuda::Queue::WaitFunction wait_;
  // Held by the thread that is inside NCCL.
  std::timed_mutex mutex_;
  std::atomic<Handle> handle_ = nullptr;
  std::atomic<bool> is_aborted_ = false;
  std::optional<std::chrono::steady_clock::time_point> failed_at_;
};

}  // namespace platoon::collectives::nccl
