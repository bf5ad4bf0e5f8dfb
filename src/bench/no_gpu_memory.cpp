// Replaces gpu_memory.cpp in a build without the CUDA toolkit.

#include "bench/gpu_memory.hpp"
#include "bench/options.hpp"

namespace platoon::bench {

std::unique_ptr<Memory> open_gpu_memory(int /*ordinal*/) {
  throw UsageError("--gpu needs a Platoon built with the CUDA toolkit's nvcc in PATH");
}

}  // namespace platoon::bench
