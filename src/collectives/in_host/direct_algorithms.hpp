#pragma once

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/in_host/slot_exchange.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Collectives on buffers from Worker::allocate, which members read and write where they lie.
//
// Each returns false, having moved nothing, unless every member's buffers are such. A member whose
// buffers are makes an offer; the others, seeing it, repeat their first round.
class DirectAlgorithms {
 public:
  DirectAlgorithms(EngineContext& context, SlotExchange& slots);

  bool all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction);
  bool reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction);
  bool all_gather(const std::byte* in, std::byte* out, Blocks blocks);

 private:
  bool share(const std::byte* in, std::size_t in_bytes, std::byte* out, std::size_t out_bytes);
  void release();

  EngineContext& context_;
  SlotExchange& slots_;
  // Each member's buffers, as this process sees them.
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
};

}  // namespace platoon::collectives
