#pragma once

// The sizes and times by which the collectives choose their algorithms and cut up their data.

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

// All ranks must use the same values, and each size is a multiple of the cache line. Tests shrink
// the sizes so that small inputs reach every path.
struct Tuning {
  // The most that one worker stages for one other in a round of a collective within a host.
  std::size_t piece_bytes = 64 << 10;
  // An all-reduce is one-shot, with every worker reducing the whole buffer, while the buffers of a
  // host's workers add up to no more than this.
  std::size_t one_shot_bytes = 64 << 10;
  // From this size, buffers from Worker::allocate are read and written directly, without staging.
  std::size_t direct_bytes = 4 << 10;
  // From this size, the kernel may copy a block straight from another worker's ordinary buffer. A
  // lower limit would speed up benchmarks, which send the same data again, but not fresh data.
  std::size_t kernel_copy_bytes = 64 << 10;
  // From this size, a result would not stay in the cache, so it is written with streaming stores.
  std::size_t uncached_bytes = 8 << 20;
  // Data up to this size is sent inline, in the messages in which hosts compare their calls.
  std::size_t inline_bytes = 64 << 10;
  // The same limit on all that a member sends in one exchange of FlatAlgorithms.
  std::size_t flat_bytes = 192 << 10;
  // The size of a segment: the most that one step between hosts moves through working memory.
  std::size_t segment_bytes = 512 << 10;
  // The size of the buffer into which a grouped call's small buffers are packed.
  std::size_t fusion_bytes = 1 << 20;
  // The size of the ring buffer that carries sends from one worker to another on its host.
  std::size_t shm_route_bytes = 256 << 10;

  // The size of each of the two slots in which a worker stages GPU data for others.
  std::size_t gpu_slot_bytes = 32 << 20;
  // The same limit as `one_shot_bytes`, for the GPU. It is higher because a second shot costs a
  // barrier between streams.
  std::size_t gpu_one_shot_bytes = 4 << 20;
  // The size of each of the three work areas in GPU memory that a worker keeps to itself.
  std::size_t gpu_work_bytes = 16 << 20;
  // A message of GPU data up to this size goes through host memory, without a handshake with its
  // receiver.
  std::size_t gpu_eager_bytes = 256 << 10;
  // How long a message of GPU data and a collective wait for each other before the message goes
  // through host memory instead.
  std::chrono::milliseconds gpu_message_timeout{100};

  // How long a wait lasts before it is reported, and the time between reports.
  std::chrono::milliseconds stall_warning = std::chrono::seconds(60);
};

}  // namespace platoon::collectives
