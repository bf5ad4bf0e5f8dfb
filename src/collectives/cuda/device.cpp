#include "collectives/cuda/device.hpp"

#include <stdexcept>

#include <fmt/core.h>

namespace platoon::collectives::cuda {

// If the push fails, so does the next CUDA call, and that call reports the reason.
ContextGuard::ContextGuard(const CudaDevice& device)
    : pushed_(driver().CtxPushCurrent(device.context_) == CUDA_SUCCESS) {
  if (pushed_) driver().ThreadExchangeStreamCaptureMode(&capture_mode_);
}

ContextGuard::~ContextGuard() {
  if (!pushed_) return;
  driver().ThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext popped = nullptr;
  driver().CtxPopCurrent(&popped);
}

CudaDevice::CudaDevice(int ordinal) : ordinal_(ordinal) {
  check(driver().DeviceGet(&device_, ordinal), fmt::format("find GPU {} of this process", ordinal));
  const CUresult result = driver().DevicePrimaryCtxRetain(&context_, device_);
  if (result == CUDA_SUCCESS) return;
  throw std::runtime_error(fmt::format(
      "cannot use GPU {} of this process: {}. Check in nvidia-smi that it has free memory, and "
      "that its compute mode allows this process",
      ordinal, explain(result)));
}

std::string CudaDevice::name() const {
  char text[128] = {};
  check(driver().DeviceGetName(text, sizeof text - 1, device_), "read the GPU's name");
  return text;
}

std::string CudaDevice::uuid() const {
  CUuuid uuid{};
  check(driver().DeviceGetUuid(&uuid, device_), "read the GPU's UUID");
  return {uuid.bytes, sizeof uuid.bytes};
}

int CudaDevice::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver().DeviceGetAttribute(&value, which, device_), "read the GPU's properties");
  return value;
}

Owned<CUevent> CudaDevice::make_event() const {
  CUevent event = nullptr;
  check(driver().EventCreate(&event, CU_EVENT_DISABLE_TIMING), "create a CUDA event");
  return own(event, driver().EventDestroy);
}

Owned<CUstream> CudaDevice::make_stream() const {
  int least = 0;
  int greatest = 0;
  CUstream stream = nullptr;
  check(driver().CtxGetStreamPriorityRange(&least, &greatest), "create a CUDA stream");
  check(driver().StreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, greatest),
        "create a CUDA stream");
  return own(stream, driver().StreamDestroy);
}

std::shared_ptr<std::byte> CudaDevice::allocate(std::size_t bytes) const {
  CUdeviceptr address = 0;
  check(driver().MemAlloc(&address, bytes),
        fmt::format("allocate {} MiB of GPU memory for collectives", bytes >> 20));
  return own(pointer_to(address), [](std::byte* data) { driver().MemFree(address_of(data)); });
}

std::shared_ptr<std::byte> CudaDevice::allocate_pinned(std::size_t bytes) const {
  void* data = nullptr;
  check(driver().MemHostAlloc(&data, bytes, 0), "allocate pinned host memory");
  return own(static_cast<std::byte*>(data), driver().MemFreeHost);
}

void CudaDevice::copy_and_wait(void* to, const void* from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  check(driver().MemcpyAsync(address_of(to), address_of(from), bytes, stream),
        "copy between the GPU and the host");
  check(driver().StreamSynchronize(stream), "copy between the GPU and the host");
}

void CudaDevice::check_buffer(const ConstBuffer& buffer) const {
  if (buffer.count() == 0) return;
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = 0;
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&type, &managed, &ordinal};
  check(driver().PointerGetAttributes(3, wanted, answers, address_of(buffer.data())),
        "look up a buffer's address");
  if (managed != 0) return;
  if (type != CU_MEMORYTYPE_DEVICE) {
    throw std::runtime_error(fmt::format(
        "the buffer at {} is not in GPU memory; pass host memory without on_gpu", buffer.data()));
  }
  if (ordinal != ordinal_) {
    throw std::runtime_error(
        fmt::format("a buffer is on GPU {}, but this worker's is GPU {}; call "
                    "cudaSetDevice(worker.device_index()) before allocating",
                    ordinal, ordinal_));
  }
}

void CudaDevice::check_stream(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().StreamIsCapturing(stream, &status), "use the buffers' stream");
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    throw std::runtime_error("a CUDA graph cannot capture this call; make it outside the capture");
  }
}

}  // namespace platoon::collectives::cuda
