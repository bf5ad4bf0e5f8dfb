#pragma once

#include <chrono>
#include <cstddef>

namespace platoon::collectives {

inline constexpr std::size_t kCacheLine = 64;

constexpr std::size_t divide_up(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
  return divide_up(value, unit) * unit;
}

// Sizes that choose and pace the algorithms. All ranks must use the same, and each is a multiple of
// the cache line. Tests shrink them so that small inputs reach every path.
struct Tuning {
  // What one worker stages for one other in a round of a host's collective.
  std::size_t piece_bytes = 64 << 10;
  // Up to this, summed over a host's workers, each reduces the whole buffer for itself.
  std::size_t one_shot_bytes = 64 << 10;
  // From this size, buffers from Worker::allocate are used where they lie.
  std::size_t direct_bytes = 4 << 10;
  // From this size, a result would not stay in the cache, and so is written past it.
  std::size_t uncached_bytes = 8 << 20;
  // Up to this, data rides on the messages in which hosts compare their calls.
  std::size_t inline_bytes = 64 << 10;
  // The most that one step between hosts moves through working memory.
  std::size_t segment_bytes = 512 << 10;
  std::size_t fusion_bytes = 1 << 20;
  // The capacity of the queue that carries sends from one worker to another of its host.
  std::size_t shm_route_bytes = 256 << 10;

  // Each half of the arena in which a worker stages GPU data for others.
  std::size_t gpu_slot_bytes = 32 << 20;
  // As `one_shot_bytes`. A second shot costs a barrier between streams, so it pays only later.
  std::size_t gpu_one_shot_bytes = 4 << 20;
  // Each of the three areas of GPU memory that a worker keeps to itself.
  std::size_t gpu_work_bytes = 16 << 20;
  // Up to this, a message of GPU data goes through host memory, and needs no word from its
  // receiver.
  std::size_t gpu_eager_bytes = 256 << 10;
  // How long a message of GPU data and a collective wait for each other, before the message takes
  // the way through host memory.
  std::chrono::milliseconds gpu_message_timeout{100};

  std::chrono::milliseconds stall_warning = std::chrono::seconds(60);
};

}  // namespace platoon::collectives
