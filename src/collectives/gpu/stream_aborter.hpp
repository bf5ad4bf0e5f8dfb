#pragma once

// Unblocks the CUDA streams of a failed worker, which may be waiting for peers that will never
// come. It releases the waits of CUDA IPC and aborts the NCCL communicators.

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "collectives/cuda/signals.hpp"
#include "collectives/nccl/communicator.hpp"

namespace platoon::collectives::gpu {

// Starting the abort makes no CUDA call, because such a call can block behind a thread that is
// waiting for a stuck stream.
//
// A stream may hold waits for signals and the kernels of several communicators in any order, and an
// NCCL abort returns only when its own kernels have run. So the signals and each communicator get a
// thread of their own.
class StreamAborter {
 public:
  StreamAborter() = default;
  StreamAborter(const StreamAborter&) = delete;
  ~StreamAborter() { finish(); }

  // Any thread may call the next three methods. The first two throw once the abort has started.
  void add_signals(cuda::StreamSignals& signals);
  // The communicator lives as long as the aborter.
  nccl::Comm& make_communicator(const cuda::CudaDevice& device,
                                const cuda::Queue::WaitFunction& wait);
  void start();

  // Frees the communicators, and stops using the signals. The streams must be idle, and the caller
  // must hold a ContextGuard.
  void finish();

 private:
  void throw_if_started() const;

  std::mutex mutex_;
  std::condition_variable started_;
  bool has_started_ = false;
  cuda::StreamSignals* signals_ = nullptr;
  std::list<nccl::Comm> communicators_;
  std::vector<std::jthread> threads_;
};

}  // namespace platoon::collectives::gpu
