#pragma once

// The benchmark's buffers in GPU memory, for --gpu.

#include <memory>

#include "bench/memory.hpp"

namespace platoon::bench {

// All buffers are on the GPU with this ordinal, and share one stream. Throws UsageError in a build
// without CUDA.
std::unique_ptr<Memory> open_gpu_memory(int ordinal);

}  // namespace platoon::bench
