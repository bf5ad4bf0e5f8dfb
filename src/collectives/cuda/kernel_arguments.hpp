#pragma once

#include <cstdint>

#include <platoon/types.hpp>

#include "collectives/elements/update.hpp"

// Each kernel takes one of these structs by value, so it must stay under the 4 KiB that a launch
// can carry. No kernel ever waits: streams do that, between kernels.

namespace platoon::collectives::cuda {

using GpuAddress = std::uint64_t;

inline constexpr unsigned kThreadsPerBlock = 512;
inline constexpr unsigned kVectorBytes = 16;
// What a block covers in one pass.
inline constexpr unsigned kTileBytes = kThreadsPerBlock * kVectorBytes;

// While the 32-bit `word` is set, a kernel does nothing. One block reads it from host memory, and
// writes it to `relay` on the GPU, where larger grids read it. Each is 0 if there is none.
struct AbortWord {
  GpuAddress word;
  GpuAddress relay;
};

// Copies pieces, of which none overlaps another's destination. It stages, packs and unpacks.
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

// out = source 0 op source 1 op ..., from the left, divided by `divisor`. An output may be one of
// the sources. Addresses are multiples of the size of a real number of the type.
struct ReduceArguments {
  static constexpr const char* kKernel = "platoon_reduce";
  static constexpr unsigned kMostSources = 32;

  AbortWord abort;
  GpuAddress out;
  GpuAddress second_out;  // 0 if there is none
  std::uint64_t bytes;
  // If not 0, the sources lie this far apart from the first, and there may be any number.
  std::uint64_t stride;
  std::uint32_t count;
  std::int32_t divisor;
  DataType type;
  Op op;
  GpuAddress sources[kMostSources];
};

struct UpdateArguments {
  static constexpr const char* kKernel = "platoon_update";
  Step step;
  Update update;
};

static_assert(sizeof(CopyArguments) <= 4096 && sizeof(ReduceArguments) <= 4096);

}  // namespace platoon::collectives::cuda
