#pragma once

// The collectives of a group that has one member on each of a few hosts, as a group for data
// parallelism has. Each member sends one message to every other, with its signature and just the
// data that is meant for that one. A call that fits into these messages thus crosses the network
// once. A larger one sends them empty, and goes on in ClusterAlgorithms.

#include <vector>

#include "collectives/cluster/cluster_algorithms.hpp"

namespace platoon::collectives {

class FlatAlgorithms final : public ClusterAlgorithms {
 public:
  // With more hosts, recursive doubling needs far fewer messages.
  static bool suits(const RankMap& rank_map, const std::vector<int>& ranks);

  FlatAlgorithms(EngineContext& context, const GroupState& group_state, HostAlgorithms& local);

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
  // Sends each member `part_for(member)` of `data`. When it returns, all have made the same call,
  // and `parts_` points at what each has sent here, or for this member at its own part of `data`.
  template <class PartFor>
  void exchange(const std::byte* data, const PartFor& part_for);
  void unpack(std::byte* out, Blocks blocks) const;

  EngineContext& context_;
  const GroupState& group_state_;
  const int size_;
  const int self_;
  const std::size_t part_bytes_;
  const std::size_t message_bytes_;
  // Each has room for a message for every member.
  Scratch sent_;
  Scratch received_;
  std::vector<const std::byte*> parts_;
};

}  // namespace platoon::collectives
