#pragma once

// The arguments of the GPU kernels, shared by the kernels and the host code that launches them.
// Each kernel takes one struct by value, which must fit in the 4 KiB that a launch can carry. No
// kernel ever waits for another worker: streams do that, between kernels.

#include <cstdint>

#include <platoon/types.hpp>

#include "collectives/elements/update.hpp"

namespace platoon::collectives::cuda {

using GpuAddress = std::uint64_t;

inline constexpr unsigned kThreadsPerBlock = 512;
inline constexpr unsigned kVectorBytes = 16;
// A tile is the data that one thread block covers in one pass.
inline constexpr unsigned kTileBytes = kThreadsPerBlock * kVectorBytes;

// A kernel does nothing while the 32-bit value at `word` is not zero. The value starts in host
// memory, which is slow to read from many blocks. So a kernel of one block copies it to `relay` on
// the GPU, and larger grids read it there. Either address is 0 if it is not used.
struct AbortWord {
  GpuAddress word;
  GpuAddress relay;
};

// The copy kernel stages, packs and unpacks data. No piece may overlap another's destination.
struct CopyArguments {
  static constexpr const char* kKernel = "platoon_copy";
  static constexpr unsigned kMostPieces = 128;
  struct CopyPiece {
    GpuAddress to;
    GpuAddress from;
    std::uint64_t bytes;
  };

  AbortWord abort;
  std::uint32_t count;
  CopyPiece pieces[kMostPieces];
};

// The reduce kernel computes out = source 0 op source 1 op ..., from the left, divided by
// `divisor`. An output may be one of the sources. Addresses must be aligned to the element type or,
// for a complex type, to its real part.
struct ReduceArguments {
  static constexpr const char* kKernel = "platoon_reduce";
  static constexpr unsigned kMostSources = 32;

  AbortWord abort;
  GpuAddress out;
  GpuAddress second_out;  // 0 if there is none
  std::uint64_t bytes;
  // If this is not 0, source i is at sources[0] + i * stride, and `count` has no limit.
  std::uint64_t stride;
  std::uint32_t count;
  std::int32_t divisor;
  DataType type;
  Op op;
  GpuAddress sources[kMostSources];
};

// The update kernel takes one element-wise step of a training rule.
struct UpdateArguments {
  static constexpr const char* kKernel = "platoon_update";
  Step step;
  Update update;
};

static_assert(sizeof(CopyArguments) <= 4096 && sizeof(ReduceArguments) <= 4096);

}  // namespace platoon::collectives::cuda
