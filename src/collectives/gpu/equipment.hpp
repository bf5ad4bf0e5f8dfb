#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collectives/cuda/arena.hpp"
#include "collectives/cuda/queue.hpp"
#include "collectives/nccl/communicator.hpp"

namespace platoon::collectives::gpu {

// What a worker's GPU collectives use, whatever their groups. Allocating may wait for the whole
// GPU, so this changes only while the queue is idle, and only on the Engine's driver.
struct Equipment {
  enum class Room { fusion, two_level, nccl };

  Equipment(const cuda::Device& gpu, const Tuning& tuning)
      : device(gpu),
        queue(gpu),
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
  std::vector<std::unique_ptr<nccl::Comm>> communicators;
};

}  // namespace platoon::collectives::gpu
