#pragma once

// Chooses and connects the path on which a group's GPU data travels: CUDA IPC, NCCL, both of them,
// or host memory.

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "collectives/calls/call.hpp"
#include "collectives/cuda/arena.hpp"
#include "collectives/cuda/block_algorithms.hpp"
#include "collectives/cuda/queue.hpp"
#include "collectives/gpu/operation.hpp"
#include "collectives/gpu/stream_aborter.hpp"

namespace platoon::collectives::gpu {

// The areas of GPU memory that a worker keeps for its own intermediate results.
enum class WorkArea { fusion, two_level, nccl };

// The stream and memory that all of a worker's groups share. Allocating may wait for the whole GPU,
// so these change only while the queue is idle.
struct GpuResources {
  GpuResources(const cuda::CudaDevice& gpu, const Tuning& tuning, cuda::Queue::WaitFunction wait)
      : device(gpu),
        queue(gpu, std::move(wait)),
        work_area_bytes(tuning.gpu_work_bytes),
        memory(gpu.allocate(3 * work_area_bytes)) {}

  std::span<std::byte> work_area(WorkArea which) const {
    return {memory.get() + static_cast<int>(which) * work_area_bytes, work_area_bytes};
  }

  const cuda::CudaDevice device;
  cuda::Queue queue;
  const std::size_t work_area_bytes;
  const std::shared_ptr<std::byte> memory;
  // Made for the first group that uses IPC.
  std::optional<cuda::Arena> arena;
};

struct GpuPath {
  // Null if the data goes through host memory.
  std::unique_ptr<cuda::BlockAlgorithms> algorithms;
  // Null on a member that does not use NCCL.
  nccl::Comm* communicator = nullptr;
};

// Called in a group's first GPU operation, once all members have arrived. The members agree on a
// path, connect it, and test it with a real transfer. The first member prints the choice on
// standard error.
GpuPath open_path(EngineContext& context, GpuOperation& operation, GpuResources& resources,
                  StreamAborter& aborter);

// The path for GPUs that nothing else connects. Waits for the queue, runs the call on copies of its
// buffers in host memory, and returns when the results are on the GPU. The caller must hold a
// ContextGuard.
void run_in_host_memory(GpuOperation& operation, const Call& call, cuda::Queue& queue);

}  // namespace platoon::collectives::gpu
