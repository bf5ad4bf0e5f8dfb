#include "collectives/gpu/arbiter.hpp"

#include <utility>

namespace platoon::collectives::gpu {

// The arbiter is never destroyed, because threads may use it while the process exits.
GpuArbiter& GpuArbiter::of_this_process() {
  static GpuArbiter& only = *new GpuArbiter;
  return only;
}

GpuArbiter::Permit GpuArbiter::acquire_for_collective(const WaitFunction& wait) {
  wait([this] {
    const std::lock_guard lock(mutex_);
    if (!has_message_) ++collectives_;
    return !has_message_;
  });
  return {this, [](GpuArbiter* arbiter) {
            const std::lock_guard lock(arbiter->mutex_);
            --arbiter->collectives_;
          }};
}

bool GpuArbiter::has_collectives() {
  const std::lock_guard lock(mutex_);
  return collectives_ > 0;
}

GpuArbiter::Permit GpuArbiter::acquire_for_message(const WaitFunction& wait) {
  bool has_acquired = false;
  wait([&] {
    const std::lock_guard lock(mutex_);
    if (collectives_ > 0) return true;
    return has_acquired = !std::exchange(has_message_, true);
  });
  if (!has_acquired) return nullptr;
  return {this, [](GpuArbiter* arbiter) {
            const std::lock_guard lock(arbiter->mutex_);
            arbiter->has_message_ = false;
          }};
}

void GpuArbiter::add_send(std::shared_ptr<PendingSend> send) {
  const std::lock_guard lock(mutex_);
  sends_.push_back(std::move(send));
}

void GpuArbiter::remove_send(const PendingSend& send) {
  const std::lock_guard lock(mutex_);
  std::erase_if(sends_,
                [&](const std::shared_ptr<PendingSend>& one) { return one.get() == &send; });
}

std::vector<std::shared_ptr<GpuArbiter::PendingSend>> GpuArbiter::sends() {
  const std::lock_guard lock(mutex_);
  return sends_;
}

}  // namespace platoon::collectives::gpu
