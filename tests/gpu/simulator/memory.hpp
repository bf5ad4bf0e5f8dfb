#pragma once

// Simulated GPU memory. A device address lies in a range that the CPU cannot touch, and the bytes
// are in a memfd that is mapped elsewhere. The functions throw CudaFailure where the real driver
// would return an error.

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <optional>

#include "gpu/simulator/ordering.hpp"

namespace simulator {

CUdeviceptr allocate(std::size_t bytes, int ordinal);
// Managed memory is different: the CPU can touch it at the same address, and those accesses are not
// checked for races.
CUdeviceptr allocate_managed(std::size_t bytes, int ordinal);
bool is_managed(CUdeviceptr address);
void release(CUdeviceptr base);
// Returns the ordinal of the GPU that holds this address, or nothing for host memory.
std::optional<int> ordinal_at(CUdeviceptr address);
// Called by running work. Checks the access for bounds and races, and returns where the bytes are.
std::byte* access(const StreamClock& stream_clock, CUdeviceptr address, std::size_t bytes,
                  bool writes);

CUipcMemHandle export_memory(CUdeviceptr base);
CUdeviceptr import_memory(const CUipcMemHandle& handle, int ordinal);
void close_import(CUdeviceptr base);

void register_host(void* memory, std::size_t bytes);
void unregister_host(void* memory);
bool is_registered(const void* memory);
// Returns the device address of registered host memory, which differs from its host address.
CUdeviceptr device_address_of(void* registered);

// Whether this is the device address of registered host memory.
bool is_device_address(CUdeviceptr address);

struct Word {
  std::atomic<std::uint32_t>& value;
  // Identifies the word, and is the same in every process that maps it.
  std::uint64_t name;
};
Word word_at(CUdeviceptr registered);

}  // namespace simulator
