#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>

#include "collectives/cuda/queue.hpp"
#include "collectives/nccl/library.hpp"

namespace platoon::collectives::nccl {

// An NCCL communicator in blocking mode. The other mode starts a thread for each call, and before
// NCCL 2.26.2 crashes a thread that uses two communicators. NCCL_COMM_BLOCKING=0 can still force
// it. Failures throw std::runtime_error.
class Comm {
 public:
  explicit Comm(cuda::Queue::WaitFunction wait) : wait_(std::move(wait)) {}

  // Starts a listener in this process, so a member has to make it.
  static UniqueId make_unique_id();
  // It stays unconnected if `gives_up` says so first.
  void connect(const cuda::CudaDevice& device, const UniqueId& id, int rank, int size,
               const std::function<bool()>& should_give_up = {});

  // Makes the calls as one group, during a Visit, and returns once their work is on its stream.
  // A call of a new kind or size may wait for the peers to make theirs.
  void submit(const std::function<void(Handle)>& calls);
  // For the result of one of those calls.
  static void check(Result result);

  // Any thread may call these two. NCCL tends to notice a dead peer before the agent does, so for
  // a few seconds after such an error the first is false, and only then throws.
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
