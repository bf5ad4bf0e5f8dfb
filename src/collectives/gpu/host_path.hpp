#pragma once

#include "collectives/calls/call.hpp"
#include "collectives/cuda/queue.hpp"
#include "collectives/gpu/operation.hpp"

namespace platoon::collectives::gpu {

// Runs a call on copies of its buffers in host memory, after the work in the queue, and returns
// when the results are on the GPU. This is for GPUs that nothing else connects. It needs a Visit.
void run_in_host_memory(Operation& operation, const Call& call, cuda::Queue& queue);

}  // namespace platoon::collectives::gpu
