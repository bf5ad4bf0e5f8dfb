#pragma once

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/cluster/inter_host_steps.hpp"
#include "collectives/common/rank_map.hpp"
#include "collectives/common/scratch.hpp"
#include "collectives/in_host/host_algorithms.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// The collectives of a group that spans hosts, made of steps within each host and steps between
// them. A member is a rank of the group, and the cells of its Seating are hosts.
class ClusterAlgorithms final : public Algorithms {
 public:
  ClusterAlgorithms(EngineContext& context, const GroupState& group_state, HostAlgorithms& local);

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
  using Coordinates = DomainLayout::Coordinates;

  int hosts() const { return layout_.domains(); }
  int host_size(int host) const { return layout_.domain_size(host); }
  // The global rank in a seat; seats past a host's last start again from its first.
  int rank_in(int host, int index) const {
    return ranks_[layout_.members[host][index % host_size(host)]];
  }
  bool is_remote(int member) const { return layout_.coordinates[member].domain != here_.domain; }
  // The leaders, but with `root` standing for its host.
  std::vector<int> leaders_with(int root) const;
  // A piece of the block of each of a host's members from seat `first`: one for each seat here.
  Blocks blocks_of(Blocks all, int host, int first = 0, Block piece = {0, SIZE_MAX});
  bool is_long(std::size_t bytes) const { return bytes >= hosts() * segment_bytes_; }
  // Small data needs no messages but those in which the hosts compare their calls.
  void all_reduce_inline(const std::byte* in, std::byte* out, std::size_t bytes,
                         const Reduction& reduction);
  bool fits_inline(std::size_t bytes) const;
  // Every member gets all that any member's `fill` wrote.
  template <class Fill>
  const std::byte* merge_inline(std::size_t bytes, const Fill& fill);
  void gather_inline(const std::byte* in, std::byte* out, Blocks blocks, bool keeps);
  void all_reduce_segment(const std::byte* in, std::byte* out, std::size_t bytes,
                          const Reduction& reduction);

  const std::vector<int>& ranks_;
  const std::size_t inline_bytes_;
  const std::size_t segment_bytes_;
  const DomainLayout layout_;
  const int member_;
  const Coordinates here_;
  HostAlgorithms& local_;
  RequestSet requests_;
  InterHostSteps inter_host_;
  // A lane is one seat on every host, so there are as many as the smallest host has seats.
  int ring_count_ = 0;
  // The global ranks in this member's seat, which only matter if that is a lane.
  std::vector<int> ring_ranks_;
  std::vector<Block> local_blocks_;
  Scratch outgoing_;
  Scratch incoming_;
};

}  // namespace platoon::collectives
