#pragma once

// Runs one group's checked calls on host memory. It picks the algorithms for a group on one host,
// or those for a group on several.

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

class Executor {
 public:
  Executor(EngineContext& context, std::uint32_t group, std::vector<int> members);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(group_state_.members.size()); }
  const GroupState& group_state() const { return group_state_; }

  // Only the thread that is driving the Engine may call the remaining methods.
  void run(const Call& call, const Signature& signature);

  // An operation on GPU buffers calls `begin`, and then coordinates its members with the methods
  // below. Each of them compares the members' signatures.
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
  // For an all-to-all with counts: throws Error unless every receiver expects what its sender
  // sends, and returns the largest count of any member.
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
