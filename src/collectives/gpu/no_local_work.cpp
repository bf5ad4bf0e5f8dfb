// For builds without the CUDA toolkit.

#include <stdexcept>

#include "collectives/gpu/local_work.hpp"

namespace platoon::collectives::gpu {

std::unique_ptr<LocalWork> make_local_work(Engine& /*engine*/) {
  throw std::runtime_error(
      "GPU buffers need a libplatoon built with CUDA; build Platoon with the CUDA toolkit's nvcc "
      "in PATH");
}

// This build has put no work on any stream.
void wait_for_stream(int /*ordinal*/, CudaStream /*stream*/,
                     const std::function<void()>& /*check*/) {}

}  // namespace platoon::collectives::gpu
