#pragma once

// What a worker tells its peers so that they can choose a path for GPU data: which host, card and
// GPU it is on, and which path the user asked for.

#include <cstdint>
#include <string_view>

#include "collectives/cuda/device.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives::gpu {

// The value of PLATOON_GPU_PATH.
enum class PathOption : std::uint64_t { automatic, ipc, ipc_cpu, nccl };
std::string_view name_of(PathOption option);

// `host`, `card` and `gpu` are digests, which are equal for workers that share that thing.
struct GpuLocation {
  // Workers with different values of NCCL_HOSTID count as being on different hosts, as in NCCL.
  std::uint64_t host = 0;
  // A digest of the PCI address, by which NCCL tells GPUs apart. The MIG instances of a card share
  // it.
  std::uint64_t card = 0;
  std::uint64_t gpu = 0;
  PathOption option = PathOption::automatic;
};

GpuLocation location_of(const EngineContext& context, const cuda::CudaDevice& device);

}  // namespace platoon::collectives::gpu
