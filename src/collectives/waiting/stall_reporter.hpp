#pragma once

// Finds out which ranks a long wait in a collective is really waiting for, and names them in a
// warning or a timeout error.

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "collectives/calls/signature.hpp"
#include "collectives/common/rank_map.hpp"
#include "collectives/ucx/network.hpp"

namespace platoon::collectives {

// A group's members, and the collective of that group that this rank is in, or was in last.
struct GroupState {
  std::uint32_t group = 0;
  // Global ranks, in the group's order.
  std::vector<int> members;
  // The serial number of the collective within the group.
  std::uint64_t operation = 0;
  Signature signature;
  // Returns the members on this host that have not reached the collective.
  std::function<std::vector<int>()> absent_here;
  // Claims the right to report a stall. It returns true for at most one member on this host within
  // the given time.
  std::function<bool(Clock::duration)> claim_report;
};

// Prints "platoon: rank 0 on n1 has waited 60 s " and `rest` on standard error.
void report_wait(const RankMap& rank_map, Clock::duration waited, const std::string& rest);

// A rank waits only for its neighbours in an algorithm, which may be waiting for others in turn. So
// one rank of each host asks all members whether they have arrived. A rank that is not inside the
// library cannot answer, and is reported as missing.
class StallReporter {
 public:
  // A stalled wait calls `start` once in each `period`.
  StallReporter(const RankMap& rank_map, ucx::Network* network, Clock::duration period)
      : rank_map_(rank_map), network_(network), period_(period) {}

  // Asks the members whether they have arrived. `awaited` are the ranks that this one waits for
  // directly. Outside a collective `group_state` is null, and this prints the warning at once.
  void start(const GroupState* group_state, std::vector<int> awaited, Clock::duration waited);
  // Like `start`, for a collective that has timed out. Its report will be thrown as an Error.
  void expire(const GroupState& group_state, std::vector<int> awaited, Clock::duration timeout);
  // Answers another rank's query, or records an answer to this rank's.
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
