// The entry points of the GPU kernels, whose work is in kernel_bodies.hpp. This file is compiled to
// a fatbin that the library embeds, and uses nothing of the CUDA runtime.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "collectives/cuda/kernel_bodies.hpp"

namespace platoon::collectives::cuda {
namespace {

struct GpuThread {
  __device__ unsigned index() const { return threadIdx.x; }
  __device__ unsigned block() const { return blockIdx.x; }
  __device__ unsigned blocks() const { return gridDim.x; }

  // Copying through uint4 lets a pack of any element type move in one 16-byte instruction.
  template <class T>
  __device__ T load(GpuAddress from) const {
    if constexpr (alignof(T) == kVectorBytes) {
      const uint4 bits = *reinterpret_cast<const uint4*>(from);
      T value;
      memcpy(&value, &bits, sizeof value);
      return value;
    } else {
      return *reinterpret_cast<const T*>(from);
    }
  }
  template <class T>
  __device__ void store(GpuAddress to, const T& value) const {
    if constexpr (alignof(T) == kVectorBytes) {
      uint4 bits;
      memcpy(&bits, &value, sizeof bits);
      *reinterpret_cast<uint4*>(to) = bits;
    } else {
      *reinterpret_cast<T*>(to) = value;
    }
  }

  __device__ float widen(Float16 value) const { return __half2float(__ushort_as_half(value.bits)); }
  __device__ float widen(BFloat16 value) const { return __uint_as_float(value.bits << 16); }
  __device__ void narrow(float value, Float16& to) const {
    to.bits = __half_as_ushort(__float2half_rn(value));
  }
  __device__ void narrow(float value, BFloat16& to) const {
    to.bits = __bfloat16_as_ushort(__float2bfloat16_rn(value));
  }
};

__device__ bool is_aborted(AbortWord abort) {
  if (abort.word == 0) return false;
  unsigned value = 0;
  if (threadIdx.x == 0) {
    value = *reinterpret_cast<const volatile unsigned*>(abort.word);
    if (abort.relay != 0) *reinterpret_cast<unsigned*>(abort.relay) = value;
  }
  return __syncthreads_or(value != 0);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2)
    platoon_copy(const __grid_constant__ CopyArguments arguments) {
  GpuThread thread;
  if (!is_aborted(arguments.abort)) copy_body(thread, arguments);
}

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2)
    platoon_reduce(const __grid_constant__ ReduceArguments arguments) {
  GpuThread thread;
  if (!is_aborted(arguments.abort)) reduce_body(thread, arguments);
}

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2)
    platoon_update(const __grid_constant__ UpdateArguments arguments) {
  GpuThread thread;
  update_body(thread, arguments);
}

}  // namespace platoon::collectives::cuda
