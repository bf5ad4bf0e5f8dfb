#pragma once

// A CUDA stream with allocation and copies, for the benchmark and the tests. They need what a
// user's program gets from the CUDA runtime, but must not link that runtime.

#include <cstddef>
#include <memory>

#include <platoon/buffer.hpp>

namespace platoon::collectives::cuda {

// Failures throw std::runtime_error.
class UserStream {
 public:
  // Creates a stream on the GPU with this ordinal.
  explicit UserStream(int ordinal);

  CudaStream get() const;
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) const;
  // Copies between any two kinds of memory, like cudaMemcpyAsync.
  void copy(void* to, const void* from, std::size_t bytes) const;
  void synchronize() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace platoon::collectives::cuda
