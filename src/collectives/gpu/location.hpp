#pragma once

#include <cstdint>
#include <string_view>

#include "collectives/cuda/device.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives::gpu {

// The value of PLATOON_GPU_PATH.
enum class PathOption : std::uint64_t { automatic, ipc, ipc_cpu, nccl };
std::string_view name_of(PathOption option);

// What workers tell each other to choose a way for their data. The keys are equal where the thing
// is the same.
struct GpuLocation {
  // Workers that NCCL is told to take for different hosts are treated so here too.
  std::uint64_t host = 0;
  // By PCI address, as NCCL tells GPUs apart. The MIG instances of a card share it.
  std::uint64_t card = 0;
  std::uint64_t gpu = 0;
  PathOption option = PathOption::automatic;
};

GpuLocation location_of(const EngineContext& context, const cuda::CudaDevice& device);

}  // namespace platoon::collectives::gpu
