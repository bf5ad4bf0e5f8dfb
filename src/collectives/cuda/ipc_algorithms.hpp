#pragma once

// The collectives on GPU memory among workers of one host, which read each other's arenas through
// CUDA IPC.

#include <vector>

#include "collectives/cuda/arena.hpp"
#include "collectives/cuda/block_algorithms.hpp"

namespace platoon::collectives::cuda {

// Data passes through the arenas a slot at a time. Reductions take the members in order, so every
// rank gets the same bits, whichever algorithm runs.
class IpcAlgorithms final : public BlockAlgorithms {
 public:
  static constexpr int kMostMembers = ReduceArguments::kMostSources;

  IpcAlgorithms(Queue& queue, Arena& arena, Arena::IpcGroup& group, int rank, const Tuning& tuning);

  void all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction) override;
  void reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction) override;
  void all_gather(const std::byte* in, std::byte* out, Blocks blocks) override;
  void all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                  std::size_t largest) override;

 private:
  void all_reduce_in_one_shot(const std::byte* in, std::byte* out, std::size_t bytes,
                              const Reduction& reduction);
  void all_reduce_in_two_shots(const std::byte* in, std::byte* out, std::size_t bytes,
                               const Reduction& reduction);
  // Returns the inputs of a reduction: `own` for this member, and the data at `offset` in the slot
  // of each other member.
  Reduction::Sources sources(const std::byte* own, std::size_t offset);
  const std::byte* inbox(int member) const { return arena_.inbox(group_, member); }

  Arena& arena_;
  Arena::IpcGroup& group_;
  const std::size_t slot_bytes_;
  const std::size_t one_shot_bytes_;
  std::vector<const std::byte*> sources_;
};

}  // namespace platoon::collectives::cuda
