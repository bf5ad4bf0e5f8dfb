#pragma once

// A worker's GPU: its CUDA context, and the streams, events and memory that are made in it.

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

#include <platoon/buffer.hpp>

#include "collectives/common/fork.hpp"
#include "collectives/cuda/driver.hpp"

namespace platoon::collectives::cuda {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// The CPU does arithmetic on pointers into GPU memory, but never dereferences them.
inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline std::byte* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class CudaDevice;

// Makes a GPU's context current on this thread while the guard lives, and then restores the user's.
// It also relaxes the thread's capture mode, so that queries neither fail nor spoil a CUDA graph
// that the user is capturing.
class ContextGuard {
 public:
  explicit ContextGuard(const CudaDevice& device);
  ContextGuard(const ContextGuard&) = delete;
  ~ContextGuard();

 private:
  bool pushed_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// A GPU's primary context, which the CUDA runtime, PyTorch and NCCL use too. It is never released.
// Copies refer to the same GPU. Failures throw std::runtime_error.
class CudaDevice {
 public:
  explicit CudaDevice(int ordinal);

  std::string name() const;
  std::string uuid() const;
  int attribute(CUdevice_attribute which) const;

  // The remaining methods need a ContextGuard.
  Owned<CUevent> make_event() const;
  // The stream has the highest priority, and does not synchronise with the default stream.
  Owned<CUstream> make_stream() const;
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) const;

  // Copies between the GPU and pageable host memory, in either direction, and waits for the copy.
  // Callers use pageable memory because allocating pinned memory can block while a stream waits.
  static void copy_and_wait(void* to, const void* from, std::size_t bytes, CUstream stream);

  // These throw for a buffer that is not on this GPU, and for a stream that is being captured. They
  // run before any launch, because a fault in a kernel ends all GPU work in the process.
  void check_buffer(const ConstBuffer& buffer) const;
  static void check_stream(CUstream stream);

  // Takes ownership of a CUDA resource. `release` is called under a ContextGuard, on whichever
  // thread drops the last reference, and never in a forked child.
  template <class T, class Release>
  std::shared_ptr<T> own(T* resource, Release release) const {
    return {resource, [device = *this, release, guard = ForkGuard()](T* released) {
              if (guard.in_child()) return;
              const ContextGuard context_guard(device);
              release(released);
            }};
  }

 private:
  friend ContextGuard;

  int ordinal_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

}  // namespace platoon::collectives::cuda
