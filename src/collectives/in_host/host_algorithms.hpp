#pragma once

// The collectives on host memory among a group's members on one host. They stage data through a
// SlotExchange, or use DirectAlgorithms where the buffers allow it.

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/in_host/copier.hpp"
#include "collectives/in_host/direct_algorithms.hpp"
#include "collectives/in_host/slot_exchange.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Reductions take the members in order, so a result does not depend on which algorithm runs.
class HostAlgorithms final : public Algorithms {
 public:
  HostAlgorithms(EngineContext& context, const GroupState& group_state,
                 const std::vector<int>& members);

  SlotExchange& slots() { return slots_; }

  void barrier() override;
  void broadcast(std::byte* data, std::size_t bytes, int root) override;
  void all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction) override;
  void reduce(const std::byte* in, std::byte* out, std::size_t bytes, const Reduction& reduction,
              int root) override;
  void reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction) override;
  void all_gather(const std::byte* in, std::byte* out, Blocks blocks) override;
  void gather(const std::byte* in, std::byte* out, Blocks blocks, int root) override;
  void scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) override;
  void all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                  std::size_t largest) override;

 private:
  // Runs one round, in which `fill` writes this member's outbox. With `reads`, it waits until the
  // other members' data can be read.
  template <class Fill>
  void round(std::size_t bytes, bool reads, const Fill& fill);
  void all_reduce_in_two_shots(const std::byte* in, std::byte* out, std::size_t bytes,
                               const Reduction& reduction);
  // An all-gather or a gather. Only members with `reads` set receive the result.
  void collect(const std::byte* in, std::byte* out, Blocks blocks, bool reads);
  // Reduces `own` with what the other members posted at `offset`.
  void reduce_inboxes(std::byte* out, const std::byte* own, std::size_t offset, std::size_t bytes,
                      const Reduction& reduction);
  // Copies a piece of a result of `total` bytes into the caller's buffer.
  void deliver(std::byte* to, const std::byte* from, std::size_t bytes, std::size_t total) const;
  // Returns the size of each of `parts` equal parts of a slot, or `needed` if that is less.
  std::size_t part_bytes(std::size_t needed, std::size_t parts) const;

  const Tuning& tuning_;
  const std::size_t slot_bytes_;
  SlotExchange slots_;
  DirectAlgorithms direct_;
  Copier stage_;
  const int rank_;
  const int size_;
  std::vector<const std::byte*> sources_;
  std::vector<Block> root_blocks_;
};

}  // namespace platoon::collectives
