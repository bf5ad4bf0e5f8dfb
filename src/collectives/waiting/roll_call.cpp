#include "collectives/waiting/roll_call.hpp"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/fd.hpp"

namespace platoon::collectives {
namespace {

constexpr auto kTimeToAnswer = std::chrono::seconds(1);

}  // namespace

void RollCall::start(const Attendance* attendance, std::vector<int> awaited,
                     Clock::duration waited) {
  if (attendance == nullptr) {
    report_wait(roster_, waited,
                fmt::format("to send to or receive from {}", roster_.describe(awaited)));
    return;
  }
  // No fixed member can speak for the host: one that only sends may have left the operation.
  if (open_ || !attendance->claim_report(period_ * 9 / 10)) return;
  open_ = ask(*attendance, std::move(awaited), waited);
}

void RollCall::expire(const Attendance& attendance, std::vector<int> awaited,
                      Clock::duration timeout) {
  if (open_ && open_->has_expired) return;
  open_ = ask(attendance, std::move(awaited), timeout);
  open_->has_expired = true;
}

RollCall::Open RollCall::ask(const Attendance& attendance, std::vector<int> awaited,
                             Clock::duration waited) {
  std::vector<int> absent = attendance.absent_here();
  Clock::time_point due = Clock::now();
  for (const int rank : attendance.members) {
    if (roster_.is_local(rank)) continue;
    absent.push_back(rank);
    if (!network_->reach(rank, Clock::now())) continue;
    network_->send_note(rank, {.subject = ucx::Note::Subject::roll_call,
                               .group = attendance.group,
                               .operation = attendance.operation});
    due = Clock::now() + kTimeToAnswer;
  }
  return {
      attendance.group, attendance.operation, std::move(absent), std::move(awaited), waited, due};
}

void RollCall::handle(const Attendance* attendance, const ucx::Note& note) {
  if (note.subject == ucx::Note::Subject::present) {
    if (open_ && open_->group == note.group && open_->operation == note.operation) {
      std::erase(open_->absent, note.sender);
    }
  } else if (attendance != nullptr && attendance->group == note.group &&
             attendance->operation >= note.operation) {
    ucx::Note answer = note;
    answer.subject = ucx::Note::Subject::present;
    network_->send_note(note.sender, answer);
  }
}

void RollCall::conclude_if_due(const Attendance* attendance) {
  if (!open_ || Clock::now() < open_->due) return;
  const Open call = *std::exchange(open_, std::nullopt);
  if (attendance == nullptr || attendance->group != call.group ||
      attendance->operation != call.operation) {
    return;
  }
  const std::string who = call.absent.empty()
                              ? "all have arrived; waiting for " + roster_.describe(call.awaited)
                              : "missing: " + roster_.describe(call.absent);
  if (call.has_expired) {
    throw Error(fmt::format(
        "the group's timeout of {:g} s has passed in {}; {}. See what holds them up, or raise the "
        "timeout",
        std::chrono::duration<double>(call.waited).count(), describe(attendance->signature), who));
  }
  report_wait(roster_, call.waited, fmt::format("in {}; {}", describe(attendance->signature), who));
}

void report_wait(const Roster& roster, Clock::duration waited, const std::string& rest) {
  write_all(STDERR_FILENO,
            fmt::format("platoon: {} has waited {} s {}\n", roster.describe(roster.rank()),
                        std::chrono::round<std::chrono::seconds>(waited).count(), rest));
}

}  // namespace platoon::collectives
