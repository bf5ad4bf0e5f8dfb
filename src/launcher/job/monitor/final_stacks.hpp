#pragma once

// The stacks that are taken just before a stall or a collective's timeout stops an attempt, and the
// diagnosis that they give together with what the ranks have printed.

#include <functional>
#include <optional>

#include "launcher/hangs/diagnosis.hpp"
#include "launcher/job/monitor/stack_query.hpp"
#include "launcher/job/report/report.hpp"

namespace platoon::launcher {

class FinalStacks {
 public:
  // `earlier` may tell where ranks waited that have since died without a traceback.
  FinalStacks(StackQuery& query, std::optional<JobStacks> earlier, Callback on_taken);

  // The stacks as taken, but a rank whose error says that it waited counts as waiting, whatever its
  // exit was doing by then. Call it once all output is in.
  JobStacks with_errors(const Roster& roster, const OutputOf& output_of) const;

 private:
  RankStacks as_waiting(int rank, RankStacks stacks, std::string_view output) const;

  std::optional<JobStacks> earlier_;
  JobStacks taken_;
  Clock::time_point taken_at_ = Clock::now();
  PendingRequest request_;
};

}  // namespace platoon::launcher
