#pragma once

// Floats in the memory of an NVIDIA GPU. The driver is loaded at run time, so that the example
// builds without CUDA; a program that has the CUDA runtime would use cudaMalloc and cudaMemcpy.

#include <dlfcn.h>

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

// All its work is in the default stream, and belongs to the thread that made it. The memory lasts
// as long as the process.
class GpuArray {
 public:
  GpuArray(int ordinal, std::size_t count) : bytes_(count * sizeof(float)) {
    int device = 0;
    void* context = nullptr;
    call("cuInit", 2000, 0U);
    call("cuDeviceGet", 2000, &device, ordinal);
    call("cuDevicePrimaryCtxRetain", 7000, &context, device);
    call("cuCtxPushCurrent", 4000, context);
    call("cuMemAlloc", 3020, &data_, bytes_);
  }

  float* data() const { return data_; }

  void upload(std::span<const float> values) const {
    call("cuMemcpyAsync", 4000, data_, values.data(), bytes_, kDefaultStream);
  }

  void download(std::span<float> values) const {
    call("cuMemcpyAsync", 4000, values.data(), data_, bytes_, kDefaultStream);
    call("cuStreamSynchronize", 2000, kDefaultStream);
  }

 private:
  static constexpr void* kDefaultStream = nullptr;

  // `version` is the release of CUDA that gave the function these parameters.
  template <class... Arguments>
  static void call(const char* name, int version, Arguments... arguments) {
    using LookUp = int (*)(const char*, void**, int, std::uint64_t, void*);
    static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
    static void* const look_up = driver ? ::dlsym(driver, "cuGetProcAddress_v2") : nullptr;
    void* function = nullptr;
    if (look_up) reinterpret_cast<LookUp>(look_up)(name, &function, version, 0, nullptr);
    if (!function) {
      throw std::runtime_error("--gpu needs NVIDIA's driver, for CUDA 12 or later; install it");
    }
    if (const int error = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)) {
      throw std::runtime_error(std::string(name) + " failed with CUDA error " +
                               std::to_string(error) +
                               "; --gpu needs a working GPU for each worker");
    }
  }

  std::size_t bytes_;
  float* data_ = nullptr;
};
