#pragma once

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/cuda/queue.hpp"

namespace platoon::collectives::cuda {

// Collectives on GPU memory, which add work to the queue and return. The rooted ones are the other
// four with empty blocks. The members' calls are compared elsewhere, so an operation on nothing
// adds nothing. By itself this class serves a group of one.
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
  // The size of each of `parts` equal parts of `room`, in whole vectors; less if `needed` is.
  static std::size_t part_bytes(std::size_t capacity, std::size_t parts, std::size_t needed);
  // The part of `block` within `window`, with its offset counted from the window's start.
  static Block within(Block block, Block window);

  // Copies that are collected and then made by one kernel.
  void add_copy(std::byte* to, const std::byte* from, std::size_t bytes);
  void make_copies();

  Queue& queue_;
  const int rank_;
  const int size_;

 private:
  Blocks only(int member, std::size_t bytes);

  const std::vector<Block> none_;
  std::vector<Block> one_;
  std::vector<CopyRegion> copies_;
};

}  // namespace platoon::collectives::cuda
