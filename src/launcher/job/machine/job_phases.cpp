// The half of JobMachine that moves a job from phase to phase. job_machine.cpp takes in the events.

#include <algorithm>

#include "launcher/job/machine/job_machine.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using Do = Action::Kind;

// A lost host is tried this often, and for this long if the job can do without it.
constexpr Clock::duration kRetryInterval = 1s;
constexpr Clock::duration kShortRetry = 5s;
// An attempt that fails sooner has failed at once.
constexpr Clock::duration kQuickFailure = 10s;
constexpr Clock::duration kLongestBackoff = 30s;

}  // namespace

// Each phase that is over passes straight to the next, so one event can run through several.
void JobMachine::advance() {
  if (phase_ == Phase::arranging) {
    const auto is_ready = [this](HostId host) { return hosts_[host].state == State::ready; };
    if (cannot_go_on_ || !std::ranges::all_of(hosts_.participants(), is_ready)) {
      phase_ = Phase::gathering;
      actions_.push_back({Do::cancel_arranging});
    }
  }
  if (phase_ == Phase::running && (cannot_go_on_ || !observed_failures_.empty() ||
                                   running_processes_ == 0 || hosts_.count(State::running) == 0)) {
    stop_attempt();
  }
  if (phase_ == Phase::stopping && hosts_.count(State::running) == 0) end_attempt();
  if (phase_ == Phase::gathering) gather();
  if (phase_ == Phase::closing && hosts_.count(State::closing) == 0) {
    phase_ = Phase::finished;
    outcome_.exit_code = exit_code();
    actions_.push_back({Do::finish});
  }
}

void JobMachine::gather() {
  for (const HostId index : hosts_.in(State::gone)) {
    HostPool::Host& host = hosts_[index];
    if (cannot_go_on_ || now_ >= host.awaited_until) continue;
    if (now_ < host.connected_at + kRetryInterval) continue;
    hosts_.move(index, State::connecting);
    host.connected_at = now_;
    host.drop_at = Clock::time_point::max();
    actions_.push_back({Do::connect, index});
  }
  // A host's failure waits for the other hosts' answers, so that one run shows every problem.
  const auto choice = cannot_go_on_ ? HostPool::Choice::too_few : hosts_.choose_members(now_);
  if (choice == HostPool::Choice::wait) return;
  if (choice == HostPool::Choice::chosen && now_ < start_not_before_) return;
  for (const HostId host : hosts_.ids()) {
    if (!hosts_[host].problem) continue;
    if (choice == HostPool::Choice::chosen) {
      warn_of_absence(host);
    } else if (outcome_.signal == 0 || outcome_.attempt < 0) {
      outcome_.obstacles.push_back(*problem_of(host));
    }
  }
  if (choice == HostPool::Choice::too_few) return close_job();
  phase_ = Phase::arranging;
  actions_.push_back({Do::arrange});
}

void JobMachine::stop_attempt() {
  phase_ = Phase::stopping;
  if (outcome_.signal != 0 || !observed_failures_.empty()) actions_.push_back({Do::announce_stop});
  quick_failures_ = now_ - started_at_ < kQuickFailure ? quick_failures_ + 1 : 0;
  // After success too: workers may have left processes behind.
  for (const HostId host : hosts_.in(State::running)) actions_.push_back({Do::stop_workers, host});
}

void JobMachine::end_attempt() {
  for (ObservedFailure& observed : observed_failures_) {
    if (const auto process = observed.failure.process)
      observed.symptom = observations_.symptom_of(*process);
  }
  outcome_.failures = root_cause_first(observed_failures_);
  if (!calls_for_restart()) return close_job();
  phase_ = Phase::gathering;
  start_not_before_ = now_ + backoff();
  const Clock::duration timeout =
      hosts_.has_enough() ? std::min(kShortRetry, policy_.host_timeout) : policy_.host_timeout;
  for (const HostId host : hosts_.ids()) {
    hosts_[host].awaited_until = start_not_before_ + timeout;
  }
  actions_.push_back({Do::announce_restart});
}

bool JobMachine::calls_for_restart() const {
  return !observed_failures_.empty() && !cannot_go_on_ && outcome_.attempt < policy_.max_restarts;
}

bool JobMachine::is_restarting() const {
  if (phase_ == Phase::stopping) return calls_for_restart();
  return phase_ < Phase::running && outcome_.attempt >= 0;
}

Clock::duration JobMachine::backoff() const {
  if (quick_failures_ < 3) return {};
  return std::min<Clock::duration>(1s * (1 << std::min(quick_failures_ - 3, 5)), kLongestBackoff);
}

void JobMachine::close_job() {
  phase_ = Phase::closing;
  for (const HostId host : hosts_.ids()) {
    if (hosts_[host].state == State::ready) close_link(host);
    if (hosts_[host].state > State::preparing) continue;
    hosts_.move(host, State::gone);
    actions_.push_back({Do::drop_link, host});
  }
}

ExitCode JobMachine::exit_code() const {
  if (!outcome_.failures.empty()) {
    const Failure& cause = outcome_.failures.front();
    return cause.process || cause.is(Problem::Code::stalled) ? kWorkerFailed : kSystemFailed;
  }
  if (outcome_.obstacles.empty()) return outcome_.signal == 0 ? kSuccess : kOtherFailure;
  // What no host has is a mistake in the command. What only some lack is those hosts' fault. The
  // controller has just one host.
  int lacking = 0;
  for (const Failure& obstacle : outcome_.obstacles) {
    if (!obstacle.problem.is_lack()) continue;
    if (!obstacle.host || obstacle.host == policy_.sizes.controller_host()) return kBadInput;
    ++lacking;
  }
  return lacking == policy_.sizes.hosts ? kBadInput : kSystemFailed;
}

}  // namespace platoon::launcher
