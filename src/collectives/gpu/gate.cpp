#include "collectives/gpu/gate.hpp"

#include <utility>

namespace platoon::collectives::gpu {

// Never destroyed, since threads may use it while the process exits.
Gate& Gate::of_this_process() {
  static Gate& only = *new Gate;
  return only;
}

Gate::Turn Gate::enter_with_collective(const Wait& wait) {
  wait([this] {
    const std::lock_guard lock(mutex_);
    if (!has_message_) ++collectives_;
    return !has_message_;
  });
  return {this, [](Gate* gate) {
            const std::lock_guard lock(gate->mutex_);
            --gate->collectives_;
          }};
}

bool Gate::has_collectives() {
  const std::lock_guard lock(mutex_);
  return collectives_ > 0;
}

Gate::Turn Gate::enter_with_message(const Wait& wait) {
  bool has_entered = false;
  wait([&] {
    const std::lock_guard lock(mutex_);
    if (collectives_ > 0) return true;
    return has_entered = !std::exchange(has_message_, true);
  });
  if (!has_entered) return nullptr;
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
