#pragma once

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <optional>

#include "gpu/simulator/ordering.hpp"

// GPU memory. A device address is in a range that the CPU cannot touch, and the bytes are in a
// memfd that is mapped elsewhere. Functions throw Refusal where the driver returns an error.

namespace simulator {

CUdeviceptr allocate(std::size_t bytes, int ordinal);
// The exception: the CPU can touch it, at the same address, and that is not checked for order.
CUdeviceptr allocate_managed(std::size_t bytes, int ordinal);
bool is_managed(CUdeviceptr address);
void release(CUdeviceptr base);
// Of the GPU, if this is GPU memory.
std::optional<int> ordinal_at(CUdeviceptr address);
// For work that is running. Checks bounds and order, and returns where the bytes are.
std::byte* access(const StreamClock& stream_clock, CUdeviceptr address, std::size_t bytes,
                  bool writes);

CUipcMemHandle export_memory(CUdeviceptr base);
CUdeviceptr import_memory(const CUipcMemHandle& handle, int ordinal);
void close_import(CUdeviceptr base);

void register_host(void* memory, std::size_t bytes);
void unregister_host(void* memory);
bool is_registered(const void* memory);
// Differs from the host's address.
CUdeviceptr device_address_of(void* registered);

// Whether it is such an address.
bool is_device_address(CUdeviceptr address);

struct Word {
  std::atomic<std::uint32_t>& value;
  // The same in every process that maps it.
  std::uint64_t name;
};
Word word_at(CUdeviceptr registered);

}  // namespace simulator
