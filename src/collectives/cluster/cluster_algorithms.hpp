#pragma once

#include <cstddef>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/cluster/team.hpp"
#include "collectives/cluster/wire.hpp"
#include "collectives/common/scratch.hpp"
#include "collectives/common/seating.hpp"
#include "collectives/in_host/host_algorithms.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// The collectives of a group that spans hosts, made of steps within each host and steps between
// them. A member is a rank of the group, and the cells of its Seating are hosts.
class ClusterAlgorithms final : public Algorithms {
 public:
  ClusterAlgorithms(Context& context, const Attendance& attendance, HostAlgorithms& local);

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
  using Place = Seating::Place;

  int hosts() const { return seating_.cells(); }
  int seats(int host) const { return seating_.seats(host); }
  // The global rank in a seat; seats past a host's last start again from its first.
  int rank_in(int host, int seat) const {
    return ranks_[seating_.members[host][seat % seats(host)]];
  }
  bool is_remote(int member) const { return seating_.places[member].cell != here_.cell; }
  // The leaders, but with `root` standing for its host.
  std::vector<int> team_of(int root) const;
  // A piece of the block of each of a host's members from seat `first`: one for each seat here.
  Blocks blocks_of(Blocks all, int host, int first = 0, Block piece = {0, SIZE_MAX});
  bool is_long(std::size_t bytes) const { return bytes >= hosts() * segment_bytes_; }
  // Small data needs no messages but those in which the hosts compare their calls.
  void all_reduce_riding(const std::byte* in, std::byte* out, std::size_t bytes,
                         const Reduction& reduction);
  bool rides_to_all(std::size_t bytes) const;
  // Every member gets all that any member's `fill` wrote.
  template <class Fill>
  const std::byte* pool(std::size_t bytes, const Fill& fill);
  void gather_riding(const std::byte* in, std::byte* out, Blocks blocks, bool keeps);
  void all_reduce_segment(const std::byte* in, std::byte* out, std::size_t bytes,
                          const Reduction& reduction);

  const std::vector<int>& ranks_;
  const std::size_t riding_bytes_;
  const std::size_t segment_bytes_;
  const Seating seating_;
  const int member_;
  const Place here_;
  HostAlgorithms& local_;
  Wire wire_;
  Team team_;
  // A lane is one seat on every host, so there are as many as the smallest host has seats.
  int lanes_ = 0;
  // The global ranks in this member's seat, which only matter if that is a lane.
  std::vector<int> lane_;
  std::vector<Block> local_blocks_;
  Scratch outgoing_;
  Scratch incoming_;
};

}  // namespace platoon::collectives
