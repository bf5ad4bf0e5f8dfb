#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "collectives/cuda/queue.hpp"
#include "collectives/nccl/library.hpp"

namespace platoon::collectives::nccl {

// An NCCL communicator in non-blocking mode, the only one in which it can safely be aborted. A lock
// keeps one thread at a time inside it, and is never held across a wait. Every method needs a
// Visit, and failures throw std::runtime_error.
class Comm {
 public:
  explicit Comm(cuda::Queue& queue) : queue_(queue) {}

  // Starts a listener in this process, so a member has to make it.
  static std::string make_unique_id();
  void connect(const std::string& unique_id, int rank, int size);

  // Makes the calls as one group, and returns once their work is on the queue's stream.
  void submit(const std::function<void(Handle)>& calls);
  // For the result of one of those calls.
  static void check(Result result);

  // Any thread may call these three. NCCL tends to notice a dead peer before the agent does, so for
  // a few seconds after such an error the first two are false, and only then throw.
  bool is_settled() { return state() == Result::success; }
  bool is_healthy() {
    const Result now = state();
    return now == Result::success || now == Result::in_progress;
  }
  // Ends running work, and frees the communicator. Returns when its kernels have left the stream.
  void abort();

 private:
  Result state();

  cuda::Queue& queue_;
  std::mutex mutex_;
  Handle handle_ = nullptr;
  std::optional<std::chrono::steady_clock::time_point> failed_at_;
};

}  // namespace platoon::collectives::nccl
