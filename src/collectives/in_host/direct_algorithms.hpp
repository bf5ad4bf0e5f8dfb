#pragma once

// Collectives within a host that need no staging copy. They work on buffers from Worker::allocate,
// which the members can read and write directly.

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/in_host/slot_exchange.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Each collective returns false, having moved nothing, unless every member's buffers are allocated
// ones. A member whose buffers qualify posts an "offer" with their location as its first round.
// Members whose buffers do not qualify see the offer and repeat their first round, so that all
// continue with the staged algorithm.
class DirectAlgorithms {
 public:
  DirectAlgorithms(EngineContext& context, SlotExchange& slots);

  bool all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction);
  bool reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction);
  bool all_gather(const std::byte* in, std::byte* out, Blocks blocks);

 private:
  // Makes the offer. If all members made one, this fills `inputs_` and `outputs_` and returns true.
  bool share(const std::byte* in, std::size_t in_bytes, std::byte* out, std::size_t out_bytes);
  void release();

  EngineContext& context_;
  SlotExchange& slots_;
  // The address of each member's buffers in this process.
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
};

}  // namespace platoon::collectives
