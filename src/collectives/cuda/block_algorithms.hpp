#pragma once

// The base class of the collectives on GPU memory. It expresses broadcast, reduce, gather and
// scatter through the other four collectives, so a subclass implements only those four.

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/cuda/queue.hpp"

namespace platoon::collectives::cuda {

// Each collective adds work to the queue and returns without waiting for it. The members' calls are
// compared elsewhere (gpu/operation.hpp), so the barrier and empty operations add no work. Used
// without a subclass, this class serves a group of one.
class BlockAlgorithms : public Algorithms {
 public:
  explicit BlockAlgorithms(Queue& queue, int rank = 0, int size = 1);

  void all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction) override;
  void reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction) override;
  void all_gather(const std::byte* in, std::byte* out, Blocks blocks) override;
  void all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                  std::size_t largest) override;

  void barrier() final {}
  void broadcast(std::byte* data, std::size_t bytes, int root) final;
  void reduce(const std::byte* in, std::byte* out, std::size_t bytes, const Reduction& reduction,
              int root) final;
  void gather(const std::byte* in, std::byte* out, Blocks blocks, int root) final;
  void scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) final;
  void copy(std::span<const CopyRegion> copies) final { queue_.copy(copies); }

 protected:
  // Returns the size of each of `parts` equal parts of `capacity`, but no more than `needed`, in
  // whole vectors.
  static std::size_t part_bytes(std::size_t capacity, std::size_t parts, std::size_t needed);
  // Returns the part of `block` within `window`, with its offset counted from the window's start.
  static Block within(Block block, Block window);

  // `add_copy` collects copies, and `make_copies` launches one kernel for all of them.
  void add_copy(std::byte* to, const std::byte* from, std::size_t bytes);
  void make_copies();

  Queue& queue_;
  const int rank_;
  const int size_;

 private:
  // Returns blocks that are all empty but for that of `member`.
  Blocks only(int member, std::size_t bytes);

  const std::vector<Block> none_;
  std::vector<Block> one_;
  std::vector<CopyRegion> copies_;
};

}  // namespace platoon::collectives::cuda
