#pragma once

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

  // `room` is where buffers are packed, in the kind of memory that `algorithms` work on.
  Fusion(Algorithms& algorithms, std::span<std::byte> buffer, int rank, int size);

  // Every rank forms the same batches, since it goes by counts and types alone.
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

// Turns a group's checked calls into calls of its algorithms, for either kind of memory.
class Dispatch {
 public:
  Dispatch(Algorithms& algorithms, std::span<std::byte> fusion_buffer, int rank, int size);

  // An all-to-all with counts needs the largest count of any member.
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
