#pragma once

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

// Pointers into GPU memory take part in arithmetic, and are never followed.
inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline std::byte* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class CudaDevice;

// Makes the context current on this thread for a while, and then puts the user's back. Meanwhile
// this thread's queries neither fail nor do harm if the user is capturing a graph of other work.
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

  // The rest need a Visit.
  Owned<CUevent> make_event() const;
  // Of the highest priority, and independent of the default stream.
  Owned<CUstream> make_stream() const;
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) const;

  // Between the GPU and pageable memory, either way. Returns when it is done. Unlike pinned memory,
  // that can be allocated while a stream waits.
  static void copy_and_wait(void* to, const void* from, std::size_t bytes, CUstream stream);

  // A kernel's fault would end all GPU work in the process, so these mistakes are refused first.
  void check_buffer(const ConstBuffer& buffer) const;
  static void check_stream(CUstream stream);

  // `release` runs during a Visit, on any thread, and not in a forked child.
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
