#include "collectives/gpu/gate.hpp"

#include <algorithm>
#include <utility>

namespace platoon::collectives::gpu {

// Never destroyed, since threads may use it while the process exits.
Gate& Gate::of_this_process() {
  static Gate& only = *new Gate;
  return only;
}

void Gate::add_queue(CUstream stream) {
  const std::lock_guard lock(mutex_);
  queues_.push_back(stream);
}

void Gate::remove_queue(CUstream stream) {
  const std::lock_guard lock(mutex_);
  std::erase(queues_, stream);
}

bool Gate::has_collectives() {
  const std::lock_guard lock(mutex_);
  return adding_ > 0 || std::ranges::any_of(queues_, [](CUstream stream) {
           return !cuda::is_ready(cuda::driver().StreamQuery(stream));
         });
}

Gate::Turn Gate::enter_with_collective(const Wait& wait) {
  wait([this] {
    const std::lock_guard lock(mutex_);
    if (!has_message_) ++adding_;
    return !has_message_;
  });
  return {this, [](Gate* gate) {
            const std::lock_guard lock(gate->mutex_);
            --gate->adding_;
          }};
}

Gate::Turn Gate::enter_with_message(const Wait& wait) {
  wait([this] {
    const std::lock_guard lock(mutex_);
    return !std::exchange(has_message_, true);
  });
  return {this, [](Gate* gate) {
            const std::lock_guard lock(gate->mutex_);
            gate->has_message_ = false;
          }};
}

void Gate::add_send(std::shared_ptr<Send> send) {
  const std::lock_guard lock(mutex_);
  sends_.push_back(std::move(send));
}

void Gate::remove_send(const Send& send) {
  const std::lock_guard lock(mutex_);
  std::erase_if(sends_, [&](const std::shared_ptr<Send>& one) { return one.get() == &send; });
}

std::vector<std::shared_ptr<Gate::Send>> Gate::sends() {
  const std::lock_guard lock(mutex_);
  return sends_;
}

}  // namespace platoon::collectives::gpu
