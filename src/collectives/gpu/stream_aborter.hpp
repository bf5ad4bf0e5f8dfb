#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "collectives/cuda/signals.hpp"
#include "collectives/nccl/communicator.hpp"

namespace platoon::collectives::gpu {

// Frees the streams of a failed worker, which may be waiting for peers who will never come. It
// makes no CUDA call, since those can block behind a thread that waits for such a stream.
//
// A stream may hold waits for signals and kernels of several communicators in any order, and an
// abort returns only when its own kernels have run. So each of these jobs gets a thread.
class StreamAborter {
 public:
  StreamAborter() = default;
  StreamAborter(const StreamAborter&) = delete;
  ~StreamAborter() { finish(); }

  // Any thread may call these three. The first two throw once the rescue has started.
  void add_signals(cuda::StreamSignals& signals);
  // It lasts as long as this does.
  nccl::Comm& make_communicator(const cuda::CudaDevice& device,
                                const cuda::Queue::WaitFunction& wait);
  void start();

  // Once the streams are idle, during a Visit. Frees the communicators, and lets go of the signals.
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
