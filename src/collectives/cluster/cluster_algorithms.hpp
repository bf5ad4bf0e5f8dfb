#pragma once

// The collectives, on host memory, of a group that spans hosts. Each combines steps within a host
// (HostAlgorithms) with steps between hosts (InterHostSteps).
//
// A "member" is a rank counted within the group. Its "index" is its position among the group's
// members on its host, and the member at index 0 is the host's "leader". Every operation starts
// with the leaders comparing signatures. Small data is sent "inline" in those messages.

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/cluster/inter_host_steps.hpp"
#include "collectives/common/rank_map.hpp"
#include "collectives/common/scratch.hpp"
#include "collectives/in_host/host_algorithms.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

class ClusterAlgorithms : public Algorithms {
 public:
  ClusterAlgorithms(EngineContext& context, const GroupState& group_state, HostAlgorithms& local);

  // A subclass that compares signatures in its own way overrides this, and must itself handle every
  // call with up to Tuning::inline_bytes for a member.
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

 protected:
  RequestSet& requests() { return requests_; }

 private:
  using Coordinates = DomainLayout::Coordinates;

  int hosts() const { return layout_.domains(); }
  int host_size(int host) const { return layout_.domain_size(host); }
  // Returns the global rank at an index of a host. An index past the host's last wraps around.
  int rank_in(int host, int index) const {
    return ranks_[layout_.members[host][index % host_size(host)]];
  }
  bool is_remote(int member) const { return layout_.coordinates[member].domain != here_.domain; }
  // Returns the global rank of each host's leader, except that `root` represents its own host.
  std::vector<int> leaders_with(int root) const;
  // Returns one block for each member of this host: a `piece` of the blocks of `host`'s members,
  // from index `first` on. The next call overwrites the result.
  Blocks blocks_of(Blocks all, int host, int first = 0, Block piece = {0, SIZE_MAX});
  // Whether there are enough segments to keep a chain of all hosts busy.
  bool is_long(std::size_t bytes) const { return bytes >= hosts() * segment_bytes_; }
  // Sends the data inline, and so needs no messages but those that compare signatures.
  void all_reduce_inline(const std::byte* in, std::byte* out, std::size_t bytes,
                         const Reduction& reduction);
  // Whether data that only some hosts need is small enough to send inline to all of them.
  bool fits_inline(std::size_t bytes) const;
  // Has each member `fill` its own part of a buffer of `bytes`, and returns the buffer with every
  // member's part in it.
  template <class Fill>
  const std::byte* merge_inline(std::size_t bytes, const Fill& fill);
  // Only members with `keeps` set write the result to `out`.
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
  // In the two-level all-reduce, the members at one index of every host form a ring. There are as
  // many rings as the smallest host has members.
  int ring_count_ = 0;
  // The global rank at this member's index on each host. For index 0, these are the leaders.
  std::vector<int> ring_ranks_;
  std::vector<Block> local_blocks_;
  Scratch outgoing_;
  Scratch incoming_;
};

}  // namespace platoon::collectives
