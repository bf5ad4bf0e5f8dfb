#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "collectives/calls/signature.hpp"
#include "collectives/common/rank_map.hpp"
#include "collectives/ucx/network.hpp"

namespace platoon::collectives {

// The collective that this rank is in, or was in last, in one group.
struct GroupState {
  std::uint32_t group = 0;
  // Global ranks, in the group's order.
  std::vector<int> members;
  // Counts the group's collectives.
  std::uint64_t operation = 0;
  Signature signature;
  // The members on this host that have not reached it.
  std::function<std::vector<int>()> absent_here;
  // True for at most one member on this host in any such time.
  std::function<bool(Clock::duration)> claim_report;
};

// Prints "platoon: rank 0 on n1 has waited 60 s " and `rest` on standard error.
void report_wait(const RankMap& rank_map, Clock::duration waited, const std::string& rest);

// Reports a long wait. A rank waits only for its neighbours in an algorithm, which may be waiting
// in turn, so one rank of each host asks all members whether they have arrived. A rank that is not
// in the library cannot answer, and so it is named.
class StallReporter {
 public:
  // A wait starts a roll call once in each `period`.
  StallReporter(const RankMap& rank_map, ucx::Network* network, Clock::duration period)
      : rank_map_(rank_map), network_(network), period_(period) {}

  // `attendance` is null outside a collective; `awaited` are the ranks waited for directly.
  void start(const GroupState* group_state, std::vector<int> awaited, Clock::duration waited);
  // As `start`, for a collective that has run out of time. Its report is thrown as an Error.
  void expire(const GroupState& group_state, std::vector<int> awaited, Clock::duration timeout);
  void handle(const GroupState* group_state, const ucx::ControlMessage& message);
  // Makes the report once everyone has had time to answer.
  void conclude_if_due(const GroupState* group_state);

 private:
  struct PendingReport {
    std::uint32_t group;
    std::uint64_t operation;
    std::vector<int> absent;
    std::vector<int> awaited;
    Clock::duration waited;
    Clock::time_point due;
    bool has_expired = false;
  };

  PendingReport ask(const GroupState& group_state, std::vector<int> awaited,
                    Clock::duration waited);

  const RankMap& rank_map_;
  ucx::Network* network_;
  const Clock::duration period_;
  std::optional<PendingReport> pending_;
};

}  // namespace platoon::collectives
