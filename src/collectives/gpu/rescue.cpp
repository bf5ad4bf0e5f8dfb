#include "collectives/gpu/rescue.hpp"

#include <chrono>

#include "collectives/common/blocked_signals.hpp"

namespace platoon::collectives::gpu {
namespace {

void release_until_idle(Equipment& equipment, std::mutex& adding) {
  const cuda::Device::Visit visit(equipment.device);
  for (bool all_added = false;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (equipment.arena) equipment.arena->signals().release();
    // A CUDA call could block behind the adding thread's, and must not stop the releasing.
    all_added = all_added || std::unique_lock(adding, std::try_to_lock).owns_lock();
    if (all_added && cuda::driver().StreamQuery(equipment.queue.stream()) != CUDA_ERROR_NOT_READY) {
      return;
    }
  }
}

}  // namespace

Rescue::Rescue(Equipment& equipment, std::mutex& adding) {
  const BlockedSignals for_the_threads;
  threads_.emplace_back([&] { release_until_idle(equipment, adding); });
  for (const auto& communicator : equipment.communicators) {
    threads_.emplace_back([&] {
      const cuda::Device::Visit visit(equipment.device);
      communicator->abort();
    });
  }
}

}  // namespace platoon::collectives::gpu
