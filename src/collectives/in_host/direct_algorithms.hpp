#pragma once

// Collectives within a host that need no staging copy. Members read and write each other's buffers
// from Worker::allocate directly, and have the kernel copy large blocks from ordinary ones. A
// reduction gains nothing by that, since the kernel cannot add.

#include <sys/types.h>

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/in_host/slot_exchange.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Each collective returns false, having changed no input, unless every member's buffers qualify. A
// member whose buffers do posts an "offer" with their location as its first round. The other
// members see the offer and repeat their first round, so that all continue with the staged
// algorithm.
class DirectAlgorithms {
 public:
  DirectAlgorithms(EngineContext& context, SlotExchange& slots);

  bool all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction);
  bool reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction);
  bool all_gather(const std::byte* in, std::byte* out, Blocks blocks);
  bool all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                  std::size_t largest);

 private:
  bool suits_kernel_copy(std::size_t block_bytes) const;
  // Makes the offer, of allocated buffers or with `ordinary_too` of any. If all members made one,
  // this fills `inputs_` and `outputs_` and returns true.
  bool share(const std::byte* in, std::size_t in_bytes, std::byte* out, std::size_t out_bytes,
             bool ordinary_too);
  bool find_processes();
  bool read_input(int member, Block block, std::byte* to) const;
  // Returns whether all members have `succeeded`.
  bool release(bool succeeded = true);

  EngineContext& context_;
  SlotExchange& slots_;
  // The address of each member's buffers: in this process, or with `is_unmapped_` in its own.
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  std::vector<bool> is_unmapped_;
  // Empty until the first offer of an ordinary buffer.
  std::vector<pid_t> processes_;
  // All members clear it in the same call.
  bool kernel_may_copy_ = true;
};

}  // namespace platoon::collectives
