#pragma once

#include <span>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/calls/call.hpp"
#include "collectives/calls/fusion.hpp"

namespace platoon::collectives {

// Turns a group's checked calls into calls of its algorithms, for either kind of memory.
class Dispatch {
 public:
  Dispatch(Algorithms& algorithms, std::span<std::byte> fusion_room, int rank, int size);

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
