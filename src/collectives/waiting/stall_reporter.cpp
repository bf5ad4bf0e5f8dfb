#include "collectives/waiting/stall_reporter.hpp"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/fd.hpp"

namespace platoon::collectives {
namespace {

constexpr auto kTimeToAnswer = std::chrono::seconds(1);

}  // namespace

void StallReporter::start(const GroupState* group_state, std::vector<int> awaited,
                          Clock::duration waited) {
  if (group_state == nullptr) {
    report_wait(rank_map_, waited,
                fmt::format("to send to or receive from {}", rank_map_.describe(awaited)));
    return;
  }
  // The reporter cannot be a fixed member of the host, because a member that only sends may have
  // left the operation already.
  if (pending_ || !group_state->claim_report(period_ * 9 / 10)) return;
  pending_ = ask(*group_state, std::move(awaited), waited);
}

void StallReporter::expire(const GroupState& group_state, std::vector<int> awaited,
                           Clock::duration timeout) {
  if (pending_ && pending_->has_expired) return;
  pending_ = ask(group_state, std::move(awaited), timeout);
  pending_->has_expired = true;
}

StallReporter::PendingReport StallReporter::ask(const GroupState& group_state,
                                                std::vector<int> awaited, Clock::duration waited) {
  std::vector<int> absent = group_state.absent_here();
  Clock::time_point due = Clock::now();
  for (const int rank : group_state.members) {
    if (rank_map_.is_local(rank)) continue;
    absent.push_back(rank);
    if (!network_->reach(rank, Clock::now())) continue;
    network_->send_control(rank, {.subject = ucx::ControlMessage::Subject::arrival_query,
                                  .group = group_state.group,
                                  .operation = group_state.operation});
    due = Clock::now() + kTimeToAnswer;
  }
  return {
      group_state.group, group_state.operation, std::move(absent), std::move(awaited), waited, due};
}

void StallReporter::handle(const GroupState* group_state, const ucx::ControlMessage& message) {
  if (message.subject == ucx::ControlMessage::Subject::arrived) {
    if (pending_ && pending_->group == message.group && pending_->operation == message.operation) {
      std::erase(pending_->absent, message.sender);
    }
  } else if (group_state != nullptr && group_state->group == message.group &&
             group_state->operation >= message.operation) {
    ucx::ControlMessage answer = message;
    answer.subject = ucx::ControlMessage::Subject::arrived;
    network_->send_control(message.sender, answer);
  }
}

void StallReporter::conclude_if_due(const GroupState* group_state) {
  if (!pending_ || Clock::now() < pending_->due) return;
  const PendingReport report = *std::exchange(pending_, std::nullopt);
  if (group_state == nullptr || group_state->group != report.group ||
      group_state->operation != report.operation) {
    return;
  }
  const std::string who =
      report.absent.empty() ? "all have arrived; waiting for " + rank_map_.describe(report.awaited)
                            : "missing: " + rank_map_.describe(report.absent);
  if (report.has_expired) {
    throw Error(fmt::format(
        "the group's timeout of {:g} s has passed in {}; {}. See what holds them up, or raise the "
        "timeout",
        std::chrono::duration<double>(report.waited).count(), describe(group_state->signature),
        who));
  }
  report_wait(rank_map_, report.waited,
              fmt::format("in {}; {}", describe(group_state->signature), who));
}

void report_wait(const RankMap& rank_map, Clock::duration waited, const std::string& rest) {
  write_all(STDERR_FILENO,
            fmt::format("platoon: {} has waited {} s {}\n", rank_map.describe(rank_map.rank()),
                        std::chrono::round<std::chrono::seconds>(waited).count(), rest));
}

}  // namespace platoon::collectives
