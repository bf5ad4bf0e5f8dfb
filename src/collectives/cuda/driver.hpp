#pragma once

// The CUDA driver API. It is loaded at run time, so that one build runs with or without a GPU.

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>
#include <string_view>

namespace platoon::collectives::cuda {

// Each function is listed with the version of its signature, because the driver keeps several
// versions under one name.
#define PLATOON_CUDA_FUNCTIONS(X)           \
  X(Init, 2000)                             \
  X(DriverGetVersion, 2020)                 \
  X(GetErrorName, 6000)                     \
  X(GetErrorString, 6000)                   \
  X(DeviceGet, 2000)                        \
  X(DeviceGetName, 2000)                    \
  X(DeviceGetUuid, 11040)                   \
  X(DeviceGetAttribute, 2000)               \
  X(DevicePrimaryCtxRetain, 7000)           \
  X(CtxPushCurrent, 4000)                   \
  X(CtxPopCurrent, 4000)                    \
  X(CtxGetStreamPriorityRange, 5050)        \
  X(ModuleLoadData, 2000)                   \
  X(ModuleGetFunction, 2000)                \
  X(ModuleUnload, 2000)                     \
  X(LaunchKernel, 4000)                     \
  X(MemAlloc, 3020)                         \
  X(MemFree, 3020)                          \
  X(MemHostAlloc, 2020)                     \
  X(MemFreeHost, 2000)                      \
  X(MemHostRegister, 6050)                  \
  X(MemHostUnregister, 4000)                \
  X(MemHostGetDevicePointer, 3020)          \
  X(MemcpyAsync, 4000)                      \
  X(PointerGetAttributes, 7000)             \
  X(IpcGetMemHandle, 4010)                  \
  X(IpcOpenMemHandle, 11000)                \
  X(IpcCloseMemHandle, 4010)                \
  X(StreamCreateWithPriority, 5050)         \
  X(StreamDestroy, 4000)                    \
  X(StreamQuery, 2000)                      \
  X(StreamSynchronize, 2000)                \
  X(StreamWaitEvent, 3020)                  \
  X(StreamIsCapturing, 10000)               \
  X(ThreadExchangeStreamCaptureMode, 10010) \
  X(StreamBatchMemOp, 11070)                \
  X(EventCreate, 2000)                      \
  X(EventDestroy, 4000)                     \
  X(EventRecord, 2000)                      \
  X(EventQuery, 2000)

// Pointers to the driver's functions, named without their "cu" prefix.
struct Driver {
#define PLATOON_DECLARE(name, version) PFN_cu##name##_v##version name;  // NOLINT(bugprone-macro-*)
  PLATOON_CUDA_FUNCTIONS(PLATOON_DECLARE)
#undef PLATOON_DECLARE
};

// Loads and initialises the driver at the first call, and throws if it cannot. It is never
// unloaded.
const Driver& driver();

// Returns a text such as "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
std::string explain(CUresult result);

// Throws std::runtime_error("cannot ATTEMPT: ...") unless `result` is success.
void check(CUresult result, std::string_view attempt);

// Interprets the result of querying a stream or an event: false while its work is unfinished.
// Throws if the work failed.
bool is_ready(CUresult result);

}  // namespace platoon::collectives::cuda
