#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "collectives/cuda/arena.hpp"
#include "collectives/cuda/queue.hpp"

namespace platoon::collectives::gpu {

// What a worker's GPU collectives use, whatever their groups. Allocating may wait for the whole
// GPU, so this changes only while the queue is idle.
struct Equipment {
  enum class Room { fusion, two_level, nccl };

  Equipment(const cuda::Device& gpu, const Tuning& tuning, cuda::Queue::Wait wait)
      : device(gpu),
        queue(gpu, std::move(wait)),
        room_bytes(tuning.gpu_work_bytes),
        memory(gpu.allocate(3 * room_bytes)) {}

  std::span<std::byte> room(Room which) const {
    return {memory.get() + static_cast<int>(which) * room_bytes, room_bytes};
  }

  const cuda::Device device;
  cuda::Queue queue;
  const std::size_t room_bytes;
  const std::shared_ptr<std::byte> memory;
  // Made for the first group that uses IPC.
  std::optional<cuda::Arena> arena;
};

}  // namespace platoon::collectives::gpu
