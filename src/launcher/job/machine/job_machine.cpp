#include "launcher/job/machine/job_machine.hpp"

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/host_set.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using Code = Problem::Code;
using Do = Action::Kind;

constexpr Clock::duration kCloseTimeout = 2s;
// A little longer than an agent itself waits for SIGKILL to work.
constexpr Clock::duration kKillTimeout = 3s;
// How far apart the reports of one signal to all processes may be.
constexpr Clock::duration kSameSignal = 1s;
// Longer than the stacks may take, so it runs out only if they never come.
constexpr Clock::duration kDiagnosisTimeout = 10s;
// A driver that hangs must not hold up the report of a failure for longer.
constexpr Clock::duration kExaminationTimeout = 10s;

// A lost or unfit host is tried this often, and for this long if the job can do without it.
constexpr Clock::duration kRetryInterval = 1s;
constexpr Clock::duration kShortRetry = 5s;
// An attempt that fails within this time counts towards the backoff.
constexpr Clock::duration kQuickFailure = 10s;
constexpr Clock::duration kLongestBackoff = 30s;

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

Failure collective_timeout() { return {{Code::collective_timeout, "a collective timed out"}}; }

}  // namespace

JobMachine::JobMachine(const Policy& policy, Observations observations)
    : policy_(policy), observations_(std::move(observations)), hosts_(policy.sizes) {}

std::vector<Action> JobMachine::handle(const Event& event, Clock::time_point now) {
  if (phase_ == Phase::finished) return {};
  now_ = now;
  std::visit([this](const auto& body) { on(body); }, event);
  // Progress comes with every piece of output, and ends no phase.
  if (!std::holds_alternative<event::Progressed>(event)) advance();
  return std::exchange(actions_, {});
}

// --- Events

void JobMachine::on(const event::HostGreeted& greeted) {
  if (hosts_[greeted.host].state == State::connecting) hosts_.move(greeted.host, State::preparing);
}

void JobMachine::on(const event::HostReady& ready) {
  if (hosts_[ready.host].state > State::preparing) return;
  hosts_[ready.host].processes = ready.processes;
  hosts_[ready.host].problem.reset();
  hosts_[ready.host].warned_of_absence = false;
  hosts_[ready.host].has_checks = ready.has_checks;
  ready.has_checks ? check_host(ready.host) : hosts_.move(ready.host, State::ready);
}

void JobMachine::on(const event::HostChecked& checked) {
  HostPool::Host& host = hosts_[checked.host];
  if (host.state != State::checking) return;
  host.checked_at = now_;
  if (!checked.finding || checked.finding->severity != Problem::Severity::error) {
    const bool was_doubted = host.problem || host.doubt;
    host.problem.reset();
    host.warned_of_absence = false;
    host.doubt = checked.finding;
    if (was_doubted && !host.is_suspect()) actions_.push_back({Do::clear_suspicion, checked.host});
    return hosts_.move(checked.host, State::ready);
  }
  note_problem({*checked.finding, checked.host}, now_);
  hosts_.move(checked.host, State::unfit);
  // The restart has counted on this host, and may now have to wait for those that it had not.
  if (outcome_.attempt >= 0 && !hosts_.expects_enough()) await_hosts(policy_.host_timeout);
}

void JobMachine::on(const event::HostCleared& cleared) {
  if (hosts_[cleared.host].state != State::running) return;
  if (hosts_[cleared.host].problem) return close_link(cleared.host);
  hosts_[cleared.host].drop_at = Clock::time_point::max();
  hosts_.move(cleared.host, State::ready);
}

void JobMachine::on(const event::LinkEnded& ended) { lose_host(ended.host, ended.problem); }

// The workers' own connections have waited out the outage too, so it does not count towards a
// stall.
void JobMachine::on(const event::LinkResumed& resumed) {
  hosts_[resumed.host].replays_until = now_ + policy_.heartbeat;
  last_progress_ = now_;
}

void JobMachine::on(const event::Arranged&) {
  if (phase_ != Phase::arranging) return;
  phase_ = Phase::running;
  ++outcome_.attempt;
  outcome_.failures.clear();
  observed_failures_.clear();
  started_at_ = last_progress_ = now_;
  running_processes_ = 0;
  for (const HostId host : hosts_.participants()) {
    hosts_.move(host, State::running);
    running_processes_ += hosts_[host].processes;
  }
  actions_.push_back({Do::start_workers});
}

void JobMachine::on(const event::ProcessEnded& ended) {
  if (hosts_[ended.host].state != State::running) return;
  --running_processes_;
  last_progress_ = now_;
  // Workers that end badly after the user's signal have not failed.
  if (ended.status.succeeded() || (outcome_.signal != 0 && observed_failures_.empty())) return;
  note_failure({{{Code::process_failed}, ended.host, ended.process, ended.status},
                now_,
                observed_failures_.empty() ? 0 : ended.signal_sent,
                ended.out_of_memory});
}

void JobMachine::on(const event::RankFailed& failed) {
  if (hosts_[*failed.failure.host].state != State::running) return;
  if (observed_failures_.empty() && (outcome_.signal != 0 || failed.signal_sent != 0)) return;
  note_failure({failed.failure, now_, failed.signal_sent});
}

void JobMachine::on(const event::Failed& failed) {
  if (const std::optional<HostId> host = failed.failure.host) {
    const bool may_be_first = now_ < hosts_[*host].replays_until && !observed_failures_.empty();
    note_problem(failed.failure, may_be_first ? observed_failures_.front().at : now_);
    if (hosts_[*host].state < State::running) close_link(*host);
  } else if (phase_ >= Phase::running && phase_ <= Phase::fetching) {
    cannot_go_on_ = true;
    note_failure({failed.failure, now_});
  } else if (phase_ < Phase::running) {
    cannot_go_on_ = true;
    outcome_.obstacles.push_back(failed.failure);
  }
}

void JobMachine::on(const event::Interrupted& interrupted) {
  cannot_go_on_ = true;
  if (outcome_.signal == 0) {
    outcome_.signal = interrupted.signal;
    forget_deaths_by(interrupted.signal);
  }
  if (!interrupted.skips_grace) return;
  if (std::exchange(awaits_results_, false)) actions_.push_back({Do::cancel_fetching});
  if (phase_ == Phase::running || phase_ == Phase::diagnosing) stop_attempt();
  for (const HostId host : hosts_.in(State::running)) {
    actions_.push_back({Do::kill_workers, host});
    hosts_[host].drop_at = std::min(hosts_[host].drop_at, now_ + kKillTimeout);
  }
}

// A scheduler or a shutdown signals the workers too, and one of them may be the first to be heard
// of.
void JobMachine::forget_deaths_by(int signal) {
  if (phase_ <= Phase::running || observed_failures_.empty()) return;
  const ObservedFailure& first = observed_failures_.front();
  if (first.failure.status.signal != signal || now_ - first.at > kSameSignal) return;
  observed_failures_.clear();
  outcome_.failures.clear();
}

// Time in which the launcher did not run does not count towards a stall.
void JobMachine::on(const event::Paused& paused) {
  last_progress_ = std::min(now_, last_progress_ + paused.length);
  if (paused.length + 2 * policy_.heartbeat < policy_.host_timeout) return;
  pause_ = paused.length;
  pause_ended_ = now_;
}

void JobMachine::on(const event::Tick&) {
  for (const HostId host : hosts_.ids()) {
    if (hosts_[host].state == State::gone || now_ < hosts_[host].drop_at) continue;
    actions_.push_back({Do::drop_link, host});
    lose_host(host, no_answer(now_ - observations_.last_heard(host)));
  }
  check_progress();
}

void JobMachine::check_progress() {
  if (phase_ != Phase::running || policy_.stall_timeout == Clock::duration::zero()) return;
  // Agents report collectives only with their heartbeats. Until each has sent one since the timeout
  // ran out, there may have been progress, or the real failure may be a silent host.
  for (const HostId host : hosts_.in(State::running)) {
    if (observations_.last_heard(host) < last_progress_ + policy_.stall_timeout) return;
  }
  note_failure(
      {{.problem = {Code::stalled,
                    fmt::format("no output and no collective progress for {} (--stall-timeout)",
                                describe_duration(policy_.stall_timeout))},
        .noticed_at = now_},
       now_});
}

// --- Failures

void JobMachine::note_failure(ObservedFailure observed) {
  // Until the attempt is over, the first failure is taken for the cause.
  if (observed_failures_.empty()) outcome_.failures = {observed.failure};
  observed_failures_.push_back(std::move(observed));
}

void JobMachine::note_problem(Failure failure, Clock::time_point at) {
  const HostId index = *failure.host;
  HostPool::Host& host = hosts_[index];
  // A host that has reported a problem does not fail again when its link ends.
  if (host.state >= State::closing || (host.state == State::running && host.problem)) return;
  const bool follows_pause =
      pause_ != Clock::duration::zero() && at - pause_ended_ < policy_.host_timeout / 2;
  if (follows_pause && !failure.problem.is_lack()) {
    failure.problem = {
        Code::launcher_paused,
        fmt::format("the launcher did not run for {:.1f} s, and was given up for lost",
                    seconds(pause_)),
        "keep its machine awake, or raise --host-timeout"};
  }
  host.problem = failure;
  // Before the first attempt, only the HostSession retries a host.
  if (outcome_.attempt < 0) host.awaited_until = now_;
  if (host.state != State::running) {
    if (phase_ == Phase::arranging || phase_ == Phase::running) {
      if (std::ranges::count(hosts_.participants(), index) == 0) warn_of_absence(index);
    }
    // An agent that is about to be killed may still have had time to clear its host.
    const ObservedFailure loss{std::move(failure), at};
    const auto died_with_it = [&](const auto& one) { return died_with_host(one, loss); };
    if (phase_ == Phase::stopping && std::ranges::any_of(observed_failures_, died_with_it))
      note_failure(loss);
    return;
  }
  // Losing a host after all processes have succeeded does not fail the job.
  if (running_processes_ == 0 && observed_failures_.empty()) return warn_of_absence(index);
  if (failure.is(Code::launcher_paused)) failure.host.reset();
  note_failure({std::move(failure), at});
}

void JobMachine::lose_host(HostId host, const Problem& problem) {
  note_problem({problem, host}, std::min(now_, observations_.last_heard(host) + policy_.heartbeat));
  hosts_.move(host, State::gone);
}

void JobMachine::close_link(HostId host) {
  hosts_.move(host, State::closing);
  hosts_[host].drop_at = now_ + kCloseTimeout;
  actions_.push_back({Do::close_link, host});
}

void JobMachine::warn_of_absence(HostId host) {
  if (std::exchange(hosts_[host].warned_of_absence, true)) return;
  actions_.push_back({Do::warn_of_absence, host});
}

// --- Health

void JobMachine::check_host(HostId host) {
  hosts_.move(host, State::checking);
  actions_.push_back({Do::check, host});
}

// A rank that has lost a peer or timed out has not failed by itself.
void JobMachine::note_streak() {
  const Failure& cause = outcome_.failures.front();
  FailureStreaks::FailedAttempt attempt{members(), length_, {}, !cause.process && !cause.is_hang()};
  const auto is_fault_elsewhere = [&](const Failure& failure) {
    if (!failure.host || failure.host == cause.host) return false;
    if (!failure.process) return true;
    const std::optional<Symptom> symptom = observations_.symptom_of(*failure.process);
    return symptom ? !symptom->lost_peer : failure.status.signal != SIGPIPE;
  };
  if (cause.host != policy_.sizes.controller_host() &&
      std::ranges::none_of(outcome_.failures, is_fault_elsewhere)) {
    attempt.only_host = cause.host;
  }
  streaks_.note(attempt, now_);
  for (const HostId host : hosts_.ids()) {
    const bool was_suspect = std::exchange(hosts_[host].keeps_failing, streaks_.suspects(host));
    if (was_suspect && !hosts_[host].is_suspect() && !hosts_[host].problem)
      actions_.push_back({Do::clear_suspicion, host});
  }
}

Problem JobMachine::doubt_about(HostId host) const {
  return hosts_[host].doubt.value_or(
      Problem{Code::unfit_host,
              fmt::format("it was the first to fail in {} attempts in a row",
                          FailureStreaks::kSuspectStreak),
              "test it with `platoon doctor --deep`", Problem::Severity::warning});
}

void JobMachine::tell_of_suspects() {
  for (const HostId host : hosts_.in(State::ready)) {
    if (!hosts_[host].is_suspect()) continue;
    const bool is_member = std::ranges::count(members(), host) > 0;
    // Only a trial without the host could tell its streak from a bug, so that alone is no warning.
    if (is_member && !hosts_[host].doubt) {
      actions_.push_back({Do::clear_suspicion, host});
    } else {
      actions_.push_back({is_member ? Do::use_suspect : Do::avoid_suspect, host});
    }
  }
}

// --- Phases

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
    leave_running();
  }
  if (phase_ == Phase::diagnosing && (now_ >= diagnose_until_ || outcome_.signal != 0))
    stop_attempt();
  if (phase_ == Phase::stopping && hosts_.count(State::running) == 0) examine_gpus();
  if (phase_ == Phase::examining && (now_ >= examine_until_ || outcome_.signal != 0))
    fetch_results();
  if (phase_ == Phase::fetching && !awaits_results_) end_attempt();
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
  for (const HostId host : hosts_.in(State::unfit)) {
    if (cannot_go_on_ || now_ >= hosts_[host].awaited_until || hosts_.expects_enough()) continue;
    if (now_ >= hosts_[host].checked_at + kRetryInterval) check_host(host);
  }
  // A host's failure is reported only once the others have answered, so one run shows every
  // problem.
  const auto choice = cannot_go_on_ ? HostPool::Choice::too_few
                                    : hosts_.choose_members(now_, outcome_.attempt >= 0);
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
  tell_of_suspects();
  phase_ = Phase::arranging;
  actions_.push_back({Do::arrange});
}

// The rank that a collective's timeout ends first is one that has waited, so the stop is put off
// until the stacks have shown for whom.
void JobMachine::leave_running() {
  if (observed_failures_.empty() || outcome_.signal != 0) return stop_attempt();
  const Failure& first = observed_failures_.front().failure;
  has_timed_out_ = first.process && observations_.has_timeout && observations_.has_timeout();
  if (!has_timed_out_ && !first.is(Code::stalled)) return stop_attempt();
  if (has_timed_out_) outcome_.failures = {collective_timeout()};
  phase_ = Phase::diagnosing;
  diagnose_until_ = now_ + kDiagnosisTimeout;
  actions_.push_back({Do::diagnose});
}

void JobMachine::explain_cause(const std::string& diagnosis, std::optional<ProcessId> awaited) {
  Failure& cause = outcome_.failures.front();
  if (!diagnosis.empty()) cause.problem.what += ": " + diagnosis;
  cause.awaited = awaited;
}

void JobMachine::stop_attempt() {
  phase_ = Phase::stopping;
  if (outcome_.signal != 0 || !observed_failures_.empty()) actions_.push_back({Do::announce_stop});
  length_ = now_ - started_at_;
  quick_failures_ = length_ < kQuickFailure ? quick_failures_ + 1 : 0;
  // After success too: workers may have left processes behind.
  for (const HostId host : hosts_.in(State::running)) actions_.push_back({Do::stop_workers, host});
}

void JobMachine::examine_gpus() {
  phase_ = Phase::examining;
  examine_until_ = {};
  if (observed_failures_.empty() || outcome_.signal != 0 || cannot_go_on_) return;
  const auto can_tell = [this](HostId host) {
    return hosts_[host].has_checks && hosts_[host].state == State::ready;
  };
  if (std::ranges::none_of(members(), can_tell)) return;
  examine_until_ = now_ + kExaminationTimeout;
  actions_.push_back({Do::examine_gpus});
}

// It has no deadline: checkpoints may be large, and a host that falls silent is lost as always.
void JobMachine::fetch_results() {
  phase_ = Phase::fetching;
  awaits_results_ = policy_.fetches_results;
  if (awaits_results_) actions_.push_back({Do::fetch_results});
}

void JobMachine::end_attempt() {
  for (ObservedFailure& observed : observed_failures_) {
    if (const auto process = observed.failure.process)
      observed.symptom = observations_.symptom_of(*process);
  }
  outcome_.failures = root_cause_first(observed_failures_);
  if (std::exchange(has_timed_out_, false) && !outcome_.failures.empty()) {
    const std::optional<ProcessId> first = outcome_.failures.front().process;
    const std::optional<Symptom> symptom = first ? observations_.symptom_of(*first) : std::nullopt;
    if (symptom && symptom->lost_peer)
      outcome_.failures.insert(outcome_.failures.begin(), collective_timeout());
  }
  if (!calls_for_restart()) return close_job();
  phase_ = Phase::gathering;
  start_not_before_ = now_ + backoff();
  await_hosts(hosts_.expects_enough() ? std::min(kShortRetry, policy_.host_timeout)
                                      : policy_.host_timeout);
  actions_.push_back({Do::announce_restart});
  if (!outcome_.failures.empty()) note_streak();
  for (const HostId host : hosts_.ids()) {
    const State state = hosts_[host].state;
    if (hosts_[host].has_checks && (state == State::ready || state == State::unfit))
      check_host(host);
  }
}

void JobMachine::await_hosts(Clock::duration timeout) {
  for (const HostId host : hosts_.ids()) hosts_[host].awaited_until = start_not_before_ + timeout;
}

bool JobMachine::calls_for_restart() const {
  return !observed_failures_.empty() && !cannot_go_on_ && outcome_.attempt < policy_.max_restarts;
}

bool JobMachine::is_restarting() const {
  if (phase_ >= Phase::diagnosing && phase_ <= Phase::fetching) return calls_for_restart();
  return phase_ < Phase::running && outcome_.attempt >= 0;
}

Clock::duration JobMachine::backoff() const {
  if (quick_failures_ < 3) return {};
  return std::min<Clock::duration>(1s * (1 << std::min(quick_failures_ - 3, 5)), kLongestBackoff);
}

void JobMachine::close_job() {
  phase_ = Phase::closing;
  for (const HostId host : hosts_.ids()) {
    const State state = hosts_[host].state;
    if (state >= State::checking && state <= State::ready) close_link(host);
    if (state > State::preparing) continue;
    hosts_.move(host, State::gone);
    actions_.push_back({Do::drop_link, host});
  }
}

ExitCode JobMachine::exit_code() const {
  if (!outcome_.failures.empty()) {
    const Failure& cause = outcome_.failures.front();
    const bool is_programs = cause.process || cause.is_hang() || cause.is(Code::time_limit);
    return is_programs ? kWorkerFailed : kSystemFailed;
  }
  if (outcome_.obstacles.empty()) return outcome_.signal == 0 ? kSuccess : kOtherFailure;
  // Something that every host lacks is a mistake in the command; if only some lack it, those hosts
  // have failed. The controller has just one host, so what that lacks is always a mistake.
  int lacking = 0;
  for (const Failure& obstacle : outcome_.obstacles) {
    if (obstacle.is(Code::time_limit)) return kWorkerFailed;
    if (!obstacle.problem.is_lack()) continue;
    if (!obstacle.host || obstacle.host == policy_.sizes.controller_host()) return kBadInput;
    ++lacking;
  }
  return lacking == policy_.sizes.hosts ? kBadInput : kSystemFailed;
}

}  // namespace platoon::launcher
