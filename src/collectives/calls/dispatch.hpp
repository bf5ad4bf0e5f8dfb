#pragma once

// Translates a checked Call into calls of a group's Algorithms, in host or GPU memory. The small
// buffers of a grouped call are packed together first.

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/calls/call.hpp"

namespace platoon::collectives {

// Turns a grouped call into few plain ones, by packing small buffers of one type end to end.
class Fusion {
 public:
  using RunPlain = std::function<void(const ConstBuffer& in, const Buffer& out)>;

  // Buffers are packed into `buffer`, which is in the kind of memory that `algorithms` work on.
  Fusion(Algorithms& algorithms, std::span<std::byte> buffer, int rank, int size);

  // Every rank forms the same batches, because batches depend only on counts and types.
  void run(const Call& call, const RunPlain& run_plain);

 private:
  void run_batch(const Call& call, std::size_t block_bytes, const RunPlain& run_plain);

  Algorithms& algorithms_;
  const std::span<std::byte> packed_;
  const std::size_t rank_;
  const std::size_t size_;
  std::vector<CopyRegion> copies_;
  // Indices into the call's buffers.
  std::vector<std::size_t> order_;
  std::vector<std::size_t> batch_;
};

// Works out the blocks and the reduction of a call, and runs the algorithm for its kind.
class Dispatch {
 public:
  Dispatch(Algorithms& algorithms, std::span<std::byte> fusion_buffer, int rank, int size);

  // `largest_count` matters only to an all-to-all with counts. It is the largest count of any
  // member.
  void run(const Call& call, std::size_t largest_count = 0);

 private:
  void run_plain(const Call& call, const ConstBuffer& in, const Buffer& out,
                 std::size_t largest_count);

  Algorithms& algorithms_;
  const int size_;
  Fusion fusion_;
  std::vector<Block> in_blocks_;
  std::vector<Block> out_blocks_;
};

}  // namespace platoon::collectives
