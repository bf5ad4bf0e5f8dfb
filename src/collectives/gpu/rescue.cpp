#include "collectives/gpu/rescue.hpp"

#include <chrono>
#include <stdexcept>

#include "collectives/common/blocked_signals.hpp"

namespace platoon::collectives::gpu {

void Rescue::throw_if_started() const {
  if (has_started_) throw std::runtime_error("the worker has failed");
}

void Rescue::cover(cuda::Signals& signals) {
  const std::lock_guard lock(mutex_);
  throw_if_started();
  signals_ = &signals;
}

nccl::Comm& Rescue::make_communicator(const cuda::Queue::Wait& wait) {
  const std::lock_guard lock(mutex_);
  throw_if_started();
  return communicators_.emplace_back(wait);
}

void Rescue::start() {
  const std::lock_guard lock(mutex_);
  has_started_ = true;
  const BlockedSignals for_the_threads;
  if (signals_ != nullptr) {
    threads_.emplace_back([signals = signals_](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
        signals->release();
      }
    });
  }
  for (nccl::Comm& communicator : communicators_) {
    threads_.emplace_back([&communicator] { communicator.abort(); });
  }
}

void Rescue::finish() {
  const std::lock_guard lock(mutex_);
  threads_.clear();
  signals_ = nullptr;
  // Unlike ncclCommDestroy, this waits for no peer.
  for (nccl::Comm& communicator : communicators_) communicator.abort();
}

}  // namespace platoon::collectives::gpu
