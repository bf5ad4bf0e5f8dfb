#pragma once

#include <memory>

#include "collectives/cuda/block_algorithms.hpp"
#include "collectives/gpu/equipment.hpp"
#include "collectives/gpu/operation.hpp"
#include "collectives/gpu/rescue.hpp"

namespace platoon::collectives::gpu {

// How one group's GPU data travels.
struct Path {
  // Null where it goes through host memory.
  std::unique_ptr<cuda::BlockAlgorithms> algorithms;
  // Null on a member that does not use NCCL.
  nccl::Comm* communicator = nullptr;
};

// Part of a group's first operation, once all have arrived. The members agree on a path, connect
// it, and prove it with a real transfer. The first of them says on standard error which it is.
Path open_path(Context& context, Operation& operation, Equipment& equipment, Rescue& rescue);

}  // namespace platoon::collectives::gpu
