#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/calls/call.hpp"

namespace platoon::collectives {

// Turns a grouped call into few plain ones, by packing small buffers of one type end to end.
class Fusion {
 public:
  using Run = std::function<void(const ConstBuffer& in, const Buffer& out)>;

  // `room` is where buffers are packed, in the kind of memory that `algorithms` work on.
  Fusion(Algorithms& algorithms, std::span<std::byte> room, int rank, int size);

  // Every rank forms the same batches, since it goes by counts and types alone.
  void run(const Call& call, const Run& run_plain);

 private:
  void run_batch(const Call& call, std::size_t block_bytes, const Run& run_plain);

  Algorithms& algorithms_;
  const std::span<std::byte> packed_;
  const std::size_t rank_;
  const std::size_t size_;
  std::vector<Copy> copies_;
  // Indices into the call's buffers.
  std::vector<std::size_t> order_;
  std::vector<std::size_t> batch_;
};

}  // namespace platoon::collectives
