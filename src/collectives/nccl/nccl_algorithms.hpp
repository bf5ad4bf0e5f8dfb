#pragma once

// The collectives on GPU memory among members that each have a rank in one NCCL communicator.

#include <span>

#include "collectives/cuda/block_algorithms.hpp"
#include "collectives/nccl/communicator.hpp"

namespace platoon::collectives::nccl {

class NcclAlgorithms final : public cuda::BlockAlgorithms {
 public:
  // `work_area` is in GPU memory.
  NcclAlgorithms(cuda::Queue& queue, Comm& communicator, int rank, int size,
                 std::span<std::byte> work_area);

  void all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction) override;
  void reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                      const Reduction& reduction) override;
  void all_gather(const std::byte* in, std::byte* out, Blocks blocks) override;
  void all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                  std::size_t largest) override;

 private:
  // Does a reduction that NCCL lacks, by all-gathering the first `bytes` of the inputs and reducing
  // them with Platoon's kernel. `out` gets only the `wanted` part of the result.
  void reduce_by_gathering(const std::byte* in, std::size_t bytes, Block wanted, std::byte* out,
                           const Reduction& reduction);

  Comm& communicator_;
  const NcclLibrary& nccl_ = library();
  const std::span<std::byte> work_area_;
};

}  // namespace platoon::collectives::nccl
