#pragma once

#include <memory>
#include <span>
#include <vector>

#include "collectives/common/seating.hpp"
#include "collectives/cuda/block_algorithms.hpp"

namespace platoon::collectives::gpu {

// The collectives of a group in several cells: IPC within each, and NCCL between their leaders,
// since NCCL takes only one rank from a GPU.
class TwoLevel final : public cuda::BlockAlgorithms {
 public:
  // `leaders` is null except on a leader. `room` is working memory on the GPU.
  TwoLevel(cuda::Queue& queue, Seating seating, int rank, std::unique_ptr<BlockAlgorithms> cell,
           std::unique_ptr<BlockAlgorithms> leaders, std::span<std::byte> room);

  void all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction) override;
  void reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction) override;
  void all_gather(const std::byte* in, std::byte* out, Blocks blocks) override;
  void all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                  std::size_t largest) override;

 private:
  void reduce_to_leaders(const std::byte* in, std::byte* out, std::size_t bytes,
                         const Reduction& reduction);
  // Takes a row of pieces from each seat here, one for every member, and leaves the rows for them.
  void swap_between_cells(std::byte* rows, std::byte* spare, std::size_t piece_bytes);
  // One block for each seat here.
  template <class BlockOfSeat>
  Blocks for_seats(const BlockOfSeat& block_of);

  const Seating seating_;
  const Seating::Place here_;
  const std::vector<int>& neighbours_;
  const int seats_;
  int most_seats_ = 0;
  const std::unique_ptr<BlockAlgorithms> cell_;
  const std::unique_ptr<BlockAlgorithms> leaders_;
  const std::span<std::byte> room_;
  std::vector<Block> seat_blocks_;
  std::vector<Block> cell_blocks_;
};

}  // namespace platoon::collectives::gpu
