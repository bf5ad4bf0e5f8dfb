#pragma once

// The interface that every implementation of the collectives provides, and the types with which it
// describes parts of buffers. A "member" is a rank counted within its group.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "collectives/elements/reduction.hpp"

namespace platoon::collectives {

// A run of bytes within a buffer.
struct Block {
  std::size_t offset = 0;
  std::size_t bytes = 0;

  // Returns at most `limit` bytes of this block, from `start` bytes into it. The result is empty if
  // `start` is past the block's end.
  Block piece(std::size_t start, std::size_t limit) const {
    const std::size_t skipped = std::min(start, bytes);
    return {offset + skipped, std::min(limit, bytes - skipped)};
  }
};

// One block for each member of a group.
using Blocks = std::span<const Block>;

inline std::size_t largest_of(Blocks blocks) {
  std::size_t largest = 0;
  for (const Block& block : blocks) largest = std::max(largest, block.bytes);
  return largest;
}

struct CopyRegion {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;
};

// Returns the offset at which the last of the blocks ends.
inline std::size_t extent_of(Blocks blocks) {
  std::size_t extent = 0;
  for (const Block& block : blocks) extent = std::max(extent, block.offset + block.bytes);
  return extent;
}

// A memcpy that accepts empty buffers, and a source that is the destination.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes > 0 && to != from) std::memcpy(to, from, bytes);
}

// The collectives of one group. Their arguments have been checked already.
//
// On host memory, each collective compares the members' signatures before it uses their data. Its
// first messages do not depend on its arguments, so members that disagree get an error instead of
// waiting for each other.
class Algorithms {
 public:
  virtual ~Algorithms() = default;

  virtual void barrier() = 0;
  virtual void broadcast(std::byte* data, std::size_t bytes, int root) = 0;
  virtual void all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                          const Reduction& reduction) = 0;
  virtual void reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                      const Reduction& reduction, int root) = 0;
  virtual void reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                              const Reduction& reduction) = 0;
  virtual void all_gather(const std::byte* in, std::byte* out, Blocks blocks) = 0;
  virtual void gather(const std::byte* in, std::byte* out, Blocks blocks, int root) = 0;
  virtual void scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) = 0;
  // `largest` is the size of the largest block that any member sends.
  virtual void all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                          std::size_t largest) = 0;

  // Makes copies within this member's own memory, of the kind that these algorithms work on.
  virtual void copy(std::span<const CopyRegion> copies) {
    for (const CopyRegion& one : copies) copy_bytes(one.to, one.from, one.bytes);
  }
};

}  // namespace platoon::collectives
