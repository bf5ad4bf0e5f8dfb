// Turns what the hosts and the user say into events for the JobMachine.

#include <variant>

#include "base/process.hpp"
#include "base/wire.hpp"
#include "launcher/job/driver/job_driver.hpp"

namespace platoon::launcher {

// A message with no overload below is for the attempt, unless the HostSet has taken it.
template <class Message>
void JobDriver::on(HostId host, const Message& message) {
  if constexpr (requires { attempt_->receive(host, message); }) {
    if (!attempt_) throw wire::Malformed("its agent spoke of workers while none ran");
    attempt_->receive(host, message);
  }
}

// Any user of a host can connect to its tunnel port, even while there is no attempt.
void JobDriver::on(HostId host, const link::TunnelOpened& opened) {
  if (attempt_) attempt_->receive(host, opened);
}

void JobDriver::on(HostId host, const link::TunnelFrame& frame) {
  if (frame.tunnel == link::kRsyncTunnel) return preparation_.receive_rsync(host, frame);
  if (attempt_) attempt_->receive(host, frame);
}

void JobDriver::on(HostId host, const link::Cleared& cleared) {
  awaited_tails_.erase(host);
  notices_.processes_survived(host, cleared.unkillable_pids);
  health_.note_survivors(host, cleared.unkillable_pids);
  decide(event::HostCleared{host});
}

void JobDriver::on(HostId host, const link::AgentSignalled& signalled) {
  stop_requests_.agent_signalled(host, hosts_[host].host(), signalled.signal);
}

// If an agent has been signalled, that is the likelier reason for a worker's failure. Workers that
// save and exit as their host shuts down have not finished their work either.
void JobDriver::on(HostId host, const link::WorkerEnded& ended) {
  if (!ended.status.succeeded() || !hosts_[host].host().is_local)
    stop_requests_.report_host_faults();
  on<link::WorkerEnded>(host, ended);
}

void JobDriver::on(HostId host, const link::ImportsLearned& learned) {
  preloading_.receive(host, learned);
}

void JobDriver::on(HostId host, const link::StartsCold& cold) {
  preloading_.receive(host, cold, log_folder_->path());
}

void JobDriver::on(HostId, const link::InputTaken&) { control_.input_taken(); }

void JobDriver::on(HostId host, const link::WorkerStarted& started) {
  on<link::WorkerStarted>(host, started);
  control_.process_started(roster_.processes[ProcessId{started.rank}]);
  if (attempt_->has_started() && machine_.is_running()) control_.job_is_up();
}

HostSet::Handlers JobDriver::host_handlers() {
  return {.on_connected = [this](HostId host, const link::Hello& hello) { prepare(host, hello); },
          .on_message =
              [this](HostId host, const link::ToLauncher& message) {
                // The present attempt's output waits behind it, so its silence is no stall.
                if (late_output_.take(host, message)) return decide(event::Progressed{});
                std::visit([this, host](const auto& body) { this->on(host, body); }, message);
              },
          .on_lost =
              [this](HostId host, const Problem& problem) {
                forget_link(host);
                remove_leftovers(host, problem);
                decide(event::LinkEnded{host, problem});
              },
          .on_fault = [this](HostId host, const Problem& problem) { fail(problem, host); },
          .on_silent =
              [this](HostId host) {
                if (!machine_.problem_of(host)) notices_.host_silent(host);
              },
          .on_pause = [this](Clock::duration length) { decide(event::Paused{length}); },
          .on_heartbeat =
              [this] {
                if (attempt_) attempt_->check_output_progress();
                decide(event::Tick{});
              },
          .on_resumed =
              [this](HostId host, Clock::duration outage) {
                notices_.link_resumed(host, outage);
                decide(event::LinkResumed{host});
              }};
}

void JobDriver::prepare(HostId host, const link::Hello& hello) {
  record_.log_event("host_connected",
                    {{"host", hosts_.name(host)}, {"connection", hosts_[host].connection()}});
  decide(event::HostGreeted{host});
  preparation_.begin(setups_[host], hello);
}

void JobDriver::prepared(HostId host, const std::optional<Problem>& problem) {
  if (problem) return fail(*problem, host);
  const HostSetup& setup = setups_[host];
  // An attempt does not wait for a spare.
  if (machine_.outcome().attempt >= 0) hosts_.make_resumable(host);
  preloading_.begin(setup);
  const int processes = setup.role == Role::controller ? 1 : setup.workers();
  decide(event::HostReady{host, processes, /*has_checks=*/health_.add(host)});
}

// A request or copy over an old link must not be reported as a failure of the new one.
void JobDriver::forget_link(HostId host) {
  preparation_.cancel(host);
  results_.forget_link(host);
  awaited_tails_.erase(host);
  late_output_.give_up(host);
  health_.cancel(host);
  preloading_.cancel(host);
}

// A silent host cannot be reached, and Slurm itself clears up after a step.
void JobDriver::remove_leftovers(HostId host, const Problem& problem) {
  const config::Host& lost = hosts_[host].host();
  if (!machine_.has_processes_on(host) || problem.code == Problem::Code::no_answer) return;
  if (!lost.step) leftovers_.begin(host, lost);
}

void JobDriver::interrupt(const Signalled& signalled) {
  const int signal = signalled.signal;
  if (!is_over_) record_.log_event("signal_received", {{"signal", signal_name(signal)}});
  if (is_for_workers(signal)) {
    for (const HostId host : machine_.members()) hosts_.send(host, link::Signal{signal});
    return;
  }
  log_folder_->hurry();
  if (!is_over_) stop_requests_.receive(signalled);
  if (machine_.is_fetching())
    console_.say("fetching the results first; another Ctrl-C or `platoon stop --now` ends that");
}

StopRequests::Handlers JobDriver::stop_handlers() {
  return {.on_stop =
              [this](int signal, bool skips_grace) {
                decide(event::Interrupted{signal, skips_grace});
                if (attempt_) attempt_->output().stop_waiting_for_console();
              },
          .on_grace_lifted =
              [this] {
                if (!machine_.is_stopping()) return;
                for (const HostId host : hosts_.ids()) stop_workers(host);
              },
          .on_host_fault = [this](HostId host, const Problem& problem) { fail(problem, host); },
          .say = [this](const std::string& text) { console_.say(text); }};
}

}  // namespace platoon::launcher
