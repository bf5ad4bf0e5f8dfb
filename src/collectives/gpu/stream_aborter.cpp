#include "collectives/gpu/stream_aborter.hpp"

#include <chrono>
#include <stdexcept>
#include <utility>

#include "collectives/common/threads.hpp"

namespace platoon::collectives::gpu {

void StreamAborter::throw_if_started() const {
  if (has_started_) throw std::runtime_error("the worker has failed");
}

void StreamAborter::add_signals(cuda::StreamSignals& signals) {
  const std::lock_guard lock(mutex_);
  throw_if_started();
  signals_ = &signals;
}

// The communicator's abort thread starts now, and makes the GPU's context current while that cannot
// block. Without a current context, NCCL would open GPU 0.
nccl::Comm& StreamAborter::make_communicator(const cuda::CudaDevice& device,
                                             const cuda::Queue::WaitFunction& wait) {
  const std::lock_guard lock(mutex_);
  throw_if_started();
  nccl::Comm& communicator = communicators_.emplace_back(wait);
  const BlockedSignals for_the_thread;
  threads_.emplace_back([this, device, &communicator] {
    const cuda::ContextGuard context_guard(device);
    std::unique_lock waiting(mutex_);
    started_.wait(waiting, [this] { return has_started_; });
    waiting.unlock();
    communicator.abort();
  });
  return communicator;
}

void StreamAborter::start() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_started_, true)) return;
  started_.notify_all();
  if (signals_ == nullptr) return;
  const BlockedSignals for_the_thread;
  threads_.emplace_back([signals = signals_](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      signals->release();
    }
  });
}

// A healthy worker's communicators are aborted too, because ncclCommAbort, unlike ncclCommDestroy,
// waits for no peer. They are aborted one at a time, which older versions of NCCL handle better.
void StreamAborter::finish() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(has_started_, true)) {
    for (nccl::Comm& communicator : communicators_) communicator.abort();
  }
  started_.notify_all();
  const std::vector<std::jthread> ending = std::exchange(threads_, {});
  lock.unlock();
}

}  // namespace platoon::collectives::gpu
