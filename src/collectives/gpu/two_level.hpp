#pragma once

// The GPU collectives of a group that needs both CUDA IPC and NCCL. The members of each domain (a
// GPU or a host; see DomainLayout) use IPC, and the domains' leaders use NCCL, which accepts only
// one rank from each GPU.

#include <memory>
#include <span>
#include <vector>

#include "collectives/common/rank_map.hpp"
#include "collectives/cuda/block_algorithms.hpp"

namespace platoon::collectives::gpu {

class TwoLevel final : public cuda::BlockAlgorithms {
 public:
  // `leaders` is null except on a domain's leader. `work_area` is in GPU memory.
  TwoLevel(cuda::Queue& queue, DomainLayout layout, int rank,
           std::unique_ptr<BlockAlgorithms> within_domain, std::unique_ptr<BlockAlgorithms> leaders,
           std::span<std::byte> work_area);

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
  // The leaders' step of an all-to-all. `rows` has a row from each member of this domain, which
  // holds a piece for every member of the group. On return, each row holds the pieces that its
  // member receives.
  void swap_between_domains(std::byte* rows, std::byte* spare, std::size_t piece_bytes);
  // Returns `block_of(index)` for each index of this domain. The next call overwrites the result.
  template <class BlockAtIndex>
  Blocks local_blocks(const BlockAtIndex& block_of);

  const DomainLayout layout_;
  const DomainLayout::Coordinates here_;
  const std::vector<int>& local_members_;
  const int domain_size_;
  int max_domain_size_ = 0;
  const std::unique_ptr<BlockAlgorithms> within_domain_;
  const std::unique_ptr<BlockAlgorithms> leaders_;
  const std::span<std::byte> work_area_;
  std::vector<Block> local_blocks_;
  std::vector<Block> domain_blocks_;
};

}  // namespace platoon::collectives::gpu
