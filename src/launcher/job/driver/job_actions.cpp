// Carries out the JobMachine's actions.

#include <csignal>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/driver/job_driver.hpp"
#include "launcher/job/report/report.hpp"
#include "launcher/job/start/open_files.hpp"

namespace platoon::launcher {

void JobDriver::act(const Action& action) {
  const Outcome& outcome = machine_.outcome();
  const HostId host = action.host;
  switch (action.kind) {
    case Action::Kind::arrange:
      return arrange();
    case Action::Kind::cancel_arranging:
      results_.cancel();
      return rendezvous_.cancel();
    case Action::Kind::start_workers:
      return start_attempt();
    case Action::Kind::diagnose:
      control_.job_is_ending();
      return attempt_ ? attempt_->diagnose() : decide(event::Diagnosed{});
    case Action::Kind::announce_stop:
      control_.job_is_ending();
      if (attempt_ && !outcome.failures.empty() && outcome.failures.front().is_hang()) {
        const std::string diagnosis = attempt_->diagnosis();
        notices_.hang(outcome.failures.front().problem.text() +
                      (diagnosis.empty() ? "" : ": " + diagnosis));
      }
      return console_.say(stop_notice(outcome, roster_));
    case Action::Kind::examine_gpus:
      return health_.examine(machine_.members());
    case Action::Kind::fetch_results:
      return fetch_results();
    case Action::Kind::cancel_fetching:
      results_.cancel();
      return console_.say("warning: the results are not all here; " + results_.advice(id_));
    case Action::Kind::announce_restart:
      end_attempt();
      return notices_.restart(explanation_, machine_.backoff());
    case Action::Kind::finish:
      return finish();
    case Action::Kind::connect:
      forget_link(host);
      setups_[host] = blank_setup(host);
      return hosts_.reconnect(host);
    case Action::Kind::check:
      return health_.check(host);
    case Action::Kind::stop_workers:
      return stop_workers(host);
    case Action::Kind::kill_workers:
      return hosts_.send(host, link::Kill{});
    case Action::Kind::close_link:
      return results_.close_when_fetched(
          host, [this, host] { copies_.close(host, [this, host] { hosts_.close(host); }); });
    case Action::Kind::drop_link:
      // A host may take long to move the job's results, and is given up only if it falls silent.
      if (copies_.is_closing(host) || results_.holds_link_of(host)) return;
      notices_.workers_abandoned(host);
      forget_link(host);
      return hosts_.drop(host);
    case Action::Kind::warn_of_absence:
      return notices_.host_left_out(*machine_.problem_of(host));
    case Action::Kind::avoid_suspect:
      return health_.avoid_suspect(host, machine_.doubt_about(host));
    case Action::Kind::use_suspect:
      return health_.use_suspect(host, machine_.doubt_about(host));
    case Action::Kind::clear_suspicion:
      return health_.clear_suspicion(host);
  }
}

void JobDriver::arrange() {
  int workers = 0;
  for (const HostId host : machine_.members()) workers += setups_[host].workers();
  if (const auto shortage = check_launcher_files(std::ssize(setups_), workers))
    return fail(*shortage);
  workers *= plan_.part().nodes;
  // Only the first attempt checks --stdin. A job that has shrunk goes on without that rank.
  if (machine_.outcome().attempt >= 0) return deliver_results();
  if (plan_.input_rank.value < workers) return rendezvous_.arrange(machine_.members());
  fail({Problem::Code::no_such_rank,
        fmt::format("--stdin {} names no worker; the job's last rank is {}",
                    plan_.input_rank.value.value_or(0), workers - 1)});
}

void JobDriver::deliver_results() {
  if (!policy_.fetches_results) return rendezvous_.arrange(machine_.members());
  results_.deliver(machine_.members(), [this](const std::map<HostId, Problem>& problems) {
    if (problems.empty()) return rendezvous_.arrange(machine_.members());
    for (const auto& [host, problem] : problems) fail(problem, host);
  });
}

void JobDriver::start_attempt() {
  if (machine_.outcome().attempt == 0 && plan_.time_limit.value.count() > 0) {
    time_limit_.start(std::chrono::milliseconds(to_milliseconds(plan_.time_limit.value)),
                      [this] { reach_time_limit(); });
  }
  for (const HostId host : hosts_.ids()) hosts_.make_resumable(host);
  attempt_.reset();
  attempt_is_open_ = true;
  std::vector<HostSetup> members;
  for (const HostId host : machine_.members()) members.push_back(setups_[host]);
  notices_.files_kept(members);
  // A host's code is read when it connects. By a restart, the user may have edited it.
  if (machine_.outcome().attempt == 0) notices_.compare_code(setups_);
  health_.note_start(machine_.members());
  results_.note_start(machine_.members());
  renew_roster();
  fill_roster(roster_, members, controller_host_);
  try {
    attempt_.emplace(context_, roster_, std::move(members));
  } catch (const std::exception& error) {
    fail({Problem::Code::launcher_failed, error.what()});
    for (const HostId host : hosts_.ids()) decide(event::HostCleared{host});
  }
}

void JobDriver::reach_time_limit() {
  if (machine_.is_stopping() && !machine_.is_restarting()) return;
  fail({Problem::Code::time_limit, fmt::format("it has reached its time limit of {} (--time-limit)",
                                               describe_duration(plan_.time_limit.value))});
}

void JobDriver::stop_workers(HostId host) {
  if (attempt_) attempt_->end_monitoring();
  const Outcome& outcome = machine_.outcome();
  if (attempt_ && !outcome.failures.empty()) attempt_->output().take_last_output();
  // At a time limit the collectives keep working, so that the workers can save.
  const bool has_failed =
      !outcome.failures.empty() && !outcome.failures.front().is(Problem::Code::time_limit);
  hosts_.send(host,
              link::Stop{.failure = has_failed ? describe(outcome.failures.front(), roster_) : "",
                         .is_ctrl_c = outcome.signal == SIGINT,
                         .awaits_kill = stop_requests_.is_grace_lifted()});
  if (attempt_ && machine_.is_restarting() && !hosts_[host].host().is_local) await_tails(host);
}

void JobDriver::await_tails(HostId host) {
  const auto take = [this, host](const Result<link::OutputTails>& result) {
    // A job that ends after all, like a host that is given up, waits for the whole output.
    if (result.problem || !machine_.is_restarting() || machine_.problem_of(host)) return;
    late_output_.expect(host, roster_.attempt, attempt_->output().skip_to(host, result.reply));
    on(host, link::Cleared{result.reply.unkillable_pids});
  };
  awaited_tails_[host] = hosts_.ask(host, link::AwaitTails{}, kNoDeadline, take);
}

// The attempt stays until the next starts, since this may run inside one of its methods.
void JobDriver::end_attempt() {
  if (!std::exchange(attempt_is_open_, false)) return;
  control_.attempt_ended();
  const std::vector<Failure>& failures = machine_.outcome().failures;
  if (attempt_) attempt_->end_monitoring();
  if (attempt_) attempt_->output().finish();
  if (failures.empty()) return;
  if (attempt_ && failures.front().is_hang()) {
    const Diagnosis diagnosis = attempt_->conclude_diagnosis();
    const auto& blamed = diagnosis.blamed;
    machine_.explain_cause(diagnosis.text, blamed.empty()
                                               ? std::nullopt
                                               : std::optional(roster_.worker(blamed.front()).id));
  }
  explanation_ =
      attempt_ ? attempt_->explain(failures) : Explanation{describe(failures.front(), roster_)};
  health_.explain(explanation_, failures.front(), roster_);
  record_.note_failure(roster_, failures, explanation_);
}

// A job that has done its work fails if its results cannot be had, since others may wait for
// them.
void JobDriver::fetch_results() {
  const bool has_succeeded = machine_.outcome().failures.empty() && machine_.outcome().signal == 0;
  results_.fetch(machine_.members(), [this, has_succeeded](std::optional<Problem> problem) {
    if (problem) {
      problem->fix = results_.advice(id_);
      has_succeeded ? fail(*problem) : console_.say("warning: " + problem->text());
    }
    decide(event::ResultsFetched{});
  });
}

void JobDriver::finish() {
  const auto stop = [this] { stop_requests_.when_settled([this] { loop_.stop(); }); };
  const auto await_git = [this, stop] { code_report_.when_done(stop); };
  copies_.when_done([this, await_git] { leftovers_.when_done(await_git); });
}

}  // namespace platoon::launcher
