#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/calls/call.hpp"
#include "collectives/calls/dispatch.hpp"
#include "collectives/common/scratch.hpp"
#include "collectives/in_host/host_algorithms.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Carries out one group's checked calls on host memory, with the algorithms that fit its layout.
class Executor {
 public:
  Executor(EngineContext& context, std::uint32_t group, std::vector<int> members);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(group_state_.members.size()); }
  const GroupState& group_state() const { return group_state_; }

  // Only the Engine's driver calls the rest.
  void run(const Call& call, const Signature& signature);

  // An operation that is not on host memory begins like this, and then takes these steps, in each
  // of which the members compare their calls.
  void begin(const Signature& signature);
  void barrier() { algorithms_.barrier(); }
  template <class T>
  std::vector<T> all_gather(const T& mine) {
    std::vector<T> all(size(), mine);
    dispatch_.run({.kind = CallKind::all_gather,
                   .in = {&all[rank_], sizeof mine, DataType::uint8},
                   .out = {all.data(), sizeof mine * all.size(), DataType::uint8}});
    return all;
  }
  // Returns the largest count of any member.
  std::size_t agree_on_uneven_counts(const Call& call);

 private:
  [[noreturn]] void throw_uneven_mismatch(const Call& call);

  EngineContext& context_;
  GroupState group_state_;
  const int rank_;
  HostAlgorithms local_;
  // Null where the group is on one host.
  std::unique_ptr<Algorithms> cluster_;
  Algorithms& algorithms_;
  Scratch fusion_buffer_;
  Dispatch dispatch_;
};

}  // namespace platoon::collectives
