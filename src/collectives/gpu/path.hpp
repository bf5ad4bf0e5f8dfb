#pragma once

#include <memory>

#include "collectives/cuda/block_algorithms.hpp"
#include "collectives/engine/executor.hpp"
#include "collectives/gpu/equipment.hpp"

namespace platoon::collectives::gpu {

// How one group's GPU data travels.
struct Path {
  std::unique_ptr<cuda::BlockAlgorithms> algorithms;
  // Null on a member that does not use NCCL.
  nccl::Comm* communicator = nullptr;
};

// A collective, for the Engine's driver. The members agree on a path, connect it, and prove it with
// a real transfer. The first of them says on standard error which it is.
Path open_path(Context& context, Executor& group, Equipment& equipment);

}  // namespace platoon::collectives::gpu
