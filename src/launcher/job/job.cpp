#include "launcher/job/job.hpp"

#include <csignal>
#include <deque>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "launcher/job/attempt.hpp"
#include "launcher/job/health/health_checks.hpp"
#include "launcher/job/job_control.hpp"
#include "launcher/job/leftover_removal.hpp"
#include "launcher/job/logs/late_output.hpp"
#include "launcher/job/logs/log_writer.hpp"
#include "launcher/job/machine/job_machine.hpp"
#include "launcher/job/notify.hpp"
#include "launcher/job/report/code_report.hpp"
#include "launcher/job/results.hpp"
#include "launcher/job/start/file_warnings.hpp"
#include "launcher/job/start/host_preparation.hpp"
#include "launcher/job/start/open_files.hpp"
#include "launcher/job/start/preloading.hpp"
#include "launcher/job/start/rendezvous.hpp"
#include "launcher/job/start/user_controller.hpp"
#include "launcher/job/stop_requests.hpp"
#include "launcher/snapshot/host_copies.hpp"

namespace platoon::launcher {
namespace {

using std::chrono::milliseconds;

JobMachine::Policy policy_of(const Connector& connector, bool has_controller) {
  const config::Plan& plan = connector.plan;
  return {.sizes = {static_cast<int>(plan.hosts.size()), plan.spares.value, plan.min_hosts.value,
                    has_controller},
          .host_timeout = connector.host_timeout,
          .heartbeat = connector.heartbeat,
          .stall_timeout = milliseconds(to_milliseconds(plan.stall_timeout.value)),
          .max_restarts = plan.max_restarts.value,
          .fetches_results = !plan.fetch.value.empty()};
}

// The user's controller gets an agent of its own, so that it is supervised as a worker is.
std::vector<config::Host> hosts_of(const config::Plan& plan, bool has_controller) {
  std::vector<config::Host> hosts = plan.hosts;
  if (has_controller) hosts.push_back(user_controller_host(plan));
  return hosts;
}

// Turns what the hosts and the user say into events for the JobMachine, and carries out its
// actions.
class Job {
 public:
  Job(EventLoop& loop, Children& children, Console& console, const JobSpec& spec,
      Connector::Carrier carrier, std::optional<Handover> handover)
      : loop_(loop),
        console_(console),
        spec_(spec),
        handover_(std::move(handover)),
        connector_(loop, children, console, plan_) {
    connector_.carrier = std::move(carrier);
    for (const HostId host : hosts_.ids()) {
      roster_.names.push_back(hosts_.name(host));
      setups_.push_back(blank_setup(host));
    }
    renew_roster();
    record_.save(roster_, nullptr);
    if (!handover_) control_.announce();
    console_.listen(
        {.on_signal = [this](const Signalled& signalled) { interrupt(signalled); },
         .on_caught_up =
             [this] {
               if (attempt_) attempt_->output().console_caught_up();
             },
         .on_input =
             [this](std::string bytes) { control_.take_front_end_input(std::move(bytes)); }});
  }

  Job(const Job&) = delete;
  ~Job() { console_.listen({}); }

  JobEnd run() {
    loop_.run();
    is_over_ = true;
    if (auto obstacles = obstacles_to_return(); !obstacles.empty()) {
      return {.obstacles = std::move(obstacles)};
    }
    if (machine_.outcome().attempt < 0) renew_roster();
    record_.make_room();
    end_attempt();
    for (const HostId host : hosts_.ids()) late_output_.give_up(host);
    Outcome outcome = machine_.outcome();
    outcome.stop_reason = stop_requests_.reason();
    const std::string report = final_report(outcome, roster_, explanation_, log_folder_->path());
    if (!report.empty()) console_.say(report);
    record_.code().folder = copies_.folder();
    if (outcome.attempt >= 0) code_report_.name_written_files(copies_, console_, *log_folder_);
    console_.note_stop(outcome.signal);
    // Whoever follows the logs stops reading once the record has an outcome.
    record_.log_event("job_ended", {});
    record_.save(roster_, &outcome);
    log_folder_->drain_unless_blocked();
    has_ended_ = true;
    if (!spec_.run) {
      const JobStatus status = record_.status(roster_, &outcome);
      tell("job_ended", status, status.state == "failed" ? status.cause().message : "");
      control_.note_folder(log_folder_->path());
    }
    await_disk();
    control_.close(outcome.exit_code == kSuccess && outcome.signal == 0);
    return {outcome.exit_code};
  }

 private:
  std::map<HostId, Problem> obstacles_to_return() const {
    const Outcome& outcome = machine_.outcome();
    if (!handover_ || outcome.attempt >= 0 || outcome.signal != 0) return {};
    const QueuedStart& start = handover_->start;
    std::map<HostId, Problem> obstacles;
    for (const Failure& failure : outcome.obstacles) {
      if (!failure.host || failure.host == controller_host_) return {};
      if (!(is_lasting(failure.problem) ? start.returns_on_lack : start.returns_on_fault))
        return {};
      obstacles[*failure.host] = failure.problem;
    }
    return obstacles;
  }

  void await_disk() {
    // Nobody waits for a detached job, unless a queue does for its GPUs.
    const milliseconds least = std::chrono::minutes(plan_.detach.value && !handover_ ? 10 : 0);
    if (log_folder_->drain(std::max(least, connector_.host_timeout))) return;
    console_.say(log_folder_->describe_unwritten());
    console_.may_be_stuck = true;
  }

  void tell(const char* event, const JobStatus& status, const std::string& detail) {
    notify(connector_.children, {plan_.notify.value, connector_.environment}, *log_folder_, status,
           event, detail);
  }

  void finish() {
    const auto stop = [this] { stop_requests_.when_settled([this] { loop_.stop(); }); };
    const auto await_git = [this, stop] { code_report_.when_done(stop); };
    copies_.when_done([this, await_git] { leftovers_.when_done(await_git); });
  }

  // --- Hosts

  HostSet::Handlers host_handlers() {
    return {
        .on_connected = [this](HostId host, const link::Hello& hello) { prepare(host, hello); },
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
        .on_silent = [this](HostId host) { warn_of_silence(host); },
        .on_pause = [this](Clock::duration length) { decide(event::Paused{length}); },
        .on_heartbeat =
            [this] {
              if (attempt_) attempt_->check_output_progress();
              decide(event::Tick{});
            },
        .on_resumed = [this](HostId host, Clock::duration outage) { note_resumed(host, outage); }};
  }

  HostSetup blank_setup(HostId host) const {
    return {host, hosts_[host].host(), host == controller_host_ ? Role::controller : Role::worker};
  }

  void prepare(HostId host, const link::Hello& hello) {
    record_.log_event("host_connected",
                      {{"host", hosts_.name(host)}, {"connection", hosts_[host].connection()}});
    decide(event::HostGreeted{host});
    preparation_.begin(setups_[host], hello);
  }

  void prepared(HostId host, const std::optional<Problem>& problem) {
    if (problem) return fail(*problem, host);
    const HostSetup& setup = setups_[host];
    // An attempt does not wait for a spare.
    if (machine_.outcome().attempt >= 0) hosts_.make_resumable(host);
    preloading_.begin(setup);
    const int processes = setup.role == Role::controller ? 1 : setup.workers();
    decide(event::HostReady{host, processes, /*has_checks=*/health_.add(host)});
  }

  // A request or copy over an old link must not be reported as a failure of the new one.
  void forget_link(HostId host) {
    preparation_.cancel(host);
    results_.forget_link(host);
    awaited_tails_.erase(host);
    late_output_.give_up(host);
    health_.cancel(host);
    preloading_.cancel(host);
  }

  // A silent host cannot be reached, and Slurm itself clears up after a step.
  void remove_leftovers(HostId host, const Problem& problem) {
    const config::Host& lost = hosts_[host].host();
    if (!machine_.has_processes_on(host) || problem.code == Problem::Code::no_answer) return;
    if (!lost.step) leftovers_.begin(host, lost);
  }

  void note_resumed(HostId host, Clock::duration outage) {
    const int outage_ms = static_cast<int>(outage / milliseconds(1));
    record_.log_event("link_resumed", {{"host", hosts_.name(host)}, {"silent_ms", outage_ms}});
    console_.inform(fmt::format("the link to {} goes on over a new connection", hosts_.name(host)));
    decide(event::LinkResumed{host});
  }

  void warn_of_abandoned_workers(HostId host) {
    const auto may_run = [host](const Roster::Process& process) {
      return process.host == host && process.pid != 0 && !process.status;
    };
    if (std::ranges::none_of(roster_.processes, may_run)) return;
    console_.say(
        fmt::format("warning: the workers on {} cannot be reached, and may run for up to "
                    "{:g} s more (--host-timeout)",
                    hosts_.name(host), plan_.host_timeout.value.count()));
  }

  void warn_of_silence(HostId host) {
    if (machine_.problem_of(host)) return;
    const std::optional<Problem> failed = hosts_[host].failed_login();
    console_.say(fmt::format("warning: {} does not answer; waiting up to {:g} s in all{}",
                             hosts_.name(host), plan_.host_timeout.value.count(),
                             failed ? "\n  a new login failed: " + failed->what : ""));
  }

  // --- Messages other than replies

  // Any user of a host can connect to its tunnel port, even while there is no attempt.
  void on(HostId host, const link::TunnelOpened& opened) {
    if (attempt_) attempt_->receive(host, opened);
  }

  void on(HostId host, const link::TunnelFrame& frame) {
    if (frame.tunnel == link::kRsyncTunnel) return preparation_.receive_rsync(host, frame);
    if (attempt_) attempt_->receive(host, frame);
  }

  void on(HostId host, const link::Cleared& cleared) {
    awaited_tails_.erase(host);
    for (const int pid : cleared.unkillable_pids) {
      record_.log_event("process_survived", {{"host", hosts_.name(host)}, {"pid", pid}});
      console_.say(
          fmt::format("warning: process {} on {} could not be killed; it is another "
                      "user's, or stuck in the kernel",
                      pid, hosts_.name(host)));
    }
    health_.note_survivors(host, cleared.unkillable_pids);
    decide(event::HostCleared{host});
  }

  void on(HostId host, const link::AgentSignalled& signalled) {
    stop_requests_.agent_signalled(host, hosts_[host].host(), signalled.signal);
  }

  // A signal that an agent has got before is the likelier cause. Workers that save and exit as
  // their host shuts down have not finished their work either.
  void on(HostId host, const link::WorkerEnded& ended) {
    if (!ended.status.succeeded() || !hosts_[host].host().is_local)
      stop_requests_.report_host_faults();
    on<link::WorkerEnded>(host, ended);
  }

  void on(HostId host, const link::ImportsLearned& learned) { preloading_.receive(host, learned); }

  void on(HostId host, const link::StartsCold& cold) {
    preloading_.receive(host, cold, log_folder_->path());
  }

  void on(HostId, const link::InputTaken&) { control_.input_taken(); }

  void on(HostId host, const link::WorkerStarted& started) {
    on<link::WorkerStarted>(host, started);
    control_.process_started(roster_.processes[ProcessId{started.rank}]);
    if (attempt_->has_started() && machine_.is_running()) control_.job_is_up();
  }

  // Every other message is for the attempt, unless the HostSet has taken it.
  template <class Message>
  void on(HostId host, const Message& message) {
    if constexpr (requires { attempt_->receive(host, message); }) {
      if (!attempt_) throw wire::Malformed("its agent spoke of workers while none ran");
      attempt_->receive(host, message);
    }
  }

  // --- Events

  void interrupt(const Signalled& signalled) {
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

  StopRequests::Handlers stop_handlers() {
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

  watch::Snapshot snapshot() {
    // Whoever asks may be about to read the logs.
    if (attempt_) attempt_->output().flush_logs();
    log_folder_->settle();
    watch::Snapshot snapshot{
        .folder = log_folder_->path(),
        .record = to_json(record_.status(roster_, has_ended_ ? &machine_.outcome() : nullptr))};
    if (machine_.is_stopping() && !has_ended_) snapshot.activity = "stopping";
    if (machine_.is_restarting()) snapshot.activity = "restarting";
    return snapshot;
  }

  void fail(const Problem& problem, std::optional<HostId> host = {}) {
    decide(event::Failed{{problem, host}});
  }

  // An event that arises from an action waits until the actions before it are done.
  void decide(const Event& event) {
    if (is_over_) return;
    events_.push_back(event);
    if (events_.size() > 1) return;
    for (; !events_.empty(); events_.pop_front()) {
      for (const Action& action : machine_.handle(events_.front(), Clock::now())) act(action);
    }
  }

  // --- Actions

  void act(const Action& action) {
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
          tell("hang", record_.status(roster_, nullptr),
               outcome.failures.front().problem.text() +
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
        return announce_restart();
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
        warn_of_abandoned_workers(host);
        forget_link(host);
        return hosts_.drop(host);
      case Action::Kind::warn_of_absence:
        return warn_of_absence(*machine_.problem_of(host));
      case Action::Kind::avoid_suspect:
        return health_.avoid_suspect(host, machine_.doubt_about(host));
      case Action::Kind::use_suspect:
        return health_.use_suspect(host, machine_.doubt_about(host));
      case Action::Kind::clear_suspicion:
        return health_.clear_suspicion(host);
    }
  }

  void stop_workers(HostId host) {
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

  void await_tails(HostId host) {
    const auto take = [this, host](const Result<link::OutputTails>& result) {
      // A job that ends after all, like a host that is given up, waits for the whole output.
      if (result.problem || !machine_.is_restarting() || machine_.problem_of(host)) return;
      late_output_.expect(host, roster_.attempt, attempt_->output().skip_to(host, result.reply));
      on(host, link::Cleared{result.reply.unkillable_pids});
    };
    awaited_tails_[host] = hosts_.ask(host, link::AwaitTails{}, kNoDeadline, take);
  }

  void warn_of_absence(const Failure& failure) {
    record_.log_event("host_left_out",
                      {{"host", hosts_.name(*failure.host)}, {"message", failure.problem.text()}});
    console_.say("warning: going on without " +
                 join(split(describe(failure, roster_), '\n'), "\n  "));
  }

  void arrange() {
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

  // A job that has done its work fails if its results cannot be had, since others may wait for
  // them.
  void fetch_results() {
    const bool has_succeeded =
        machine_.outcome().failures.empty() && machine_.outcome().signal == 0;
    results_.fetch(machine_.members(), [this, has_succeeded](std::optional<Problem> problem) {
      if (problem) {
        problem->fix = results_.advice(id_);
        has_succeeded ? fail(*problem) : console_.say("warning: " + problem->text());
      }
      decide(event::ResultsFetched{});
    });
  }

  void deliver_results() {
    if (!policy_.fetches_results) return rendezvous_.arrange(machine_.members());
    results_.deliver(machine_.members(), [this](const std::map<HostId, Problem>& problems) {
      if (problems.empty()) return rendezvous_.arrange(machine_.members());
      for (const auto& [host, problem] : problems) fail(problem, host);
    });
  }

  void renew_roster() {
    roster_ = {.attempt = std::max(0, machine_.outcome().attempt), .names = roster_.names};
    roster_.input_rank = plan_.input_rank.value;
    roster_.part = plan_.part();
    for (const HostId host : machine_.members())
      roster_.hosts.push_back({host, hosts_[host].connection()});
  }

  void warn_of_files(const std::vector<HostSetup>& members) {
    for (const std::string& warning : kept_file_warnings(members)) {
      if (kept_warnings_given_.insert(warning).second) console_.say("warning: " + warning);
    }
    // A host's code is read when it connects. By a restart, the user may have edited it.
    if (machine_.outcome().attempt > 0) return;
    for (const CodeDifference& difference :
         code_differences({setups_.begin(), setups_.end()}, plan_)) {
      console_.say("warning: " + difference.problem.text());
    }
  }

  void reach_time_limit() {
    if (machine_.is_stopping() && !machine_.is_restarting()) return;
    fail({Problem::Code::time_limit,
          fmt::format("it has reached its time limit of {} (--time-limit)",
                      describe_duration(plan_.time_limit.value))});
  }

  void start_attempt() {
    if (machine_.outcome().attempt == 0 && plan_.time_limit.value.count() > 0) {
      time_limit_.start(milliseconds(to_milliseconds(plan_.time_limit.value)),
                        [this] { reach_time_limit(); });
    }
    for (const HostId host : hosts_.ids()) hosts_.make_resumable(host);
    attempt_.reset();
    attempt_is_open_ = true;
    std::vector<HostSetup> members;
    for (const HostId host : machine_.members()) members.push_back(setups_[host]);
    warn_of_files(members);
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

  // The attempt stays until the next starts, since this may run inside one of its methods.
  void end_attempt() {
    if (!std::exchange(attempt_is_open_, false)) return;
    control_.attempt_ended();
    const std::vector<Failure>& failures = machine_.outcome().failures;
    if (attempt_) attempt_->end_monitoring();
    if (attempt_) attempt_->output().finish();
    if (failures.empty()) return;
    if (attempt_ && failures.front().is_hang()) {
      const Diagnosis diagnosis = attempt_->conclude_diagnosis();
      const auto& blamed = diagnosis.blamed;
      machine_.explain_cause(
          diagnosis.text,
          blamed.empty() ? std::nullopt : std::optional(roster_.worker(blamed.front()).id));
    }
    explanation_ =
        attempt_ ? attempt_->explain(failures) : Explanation{describe(failures.front(), roster_)};
    health_.explain(explanation_, failures.front(), roster_);
    record_.note_failure(roster_, failures, explanation_);
  }

  void announce_restart() {
    end_attempt();
    const int next = roster_.attempt + 1;
    const auto wait = std::chrono::duration_cast<std::chrono::seconds>(machine_.backoff()).count();
    console_.say(
        failure_report(fmt::format("attempt {}", next - 1), explanation_, log_folder_->path()));
    console_.say(fmt::format(
        "restart {} of {}{}", next, plan_.max_restarts.value,
        wait == 0 ? "" : fmt::format(" in {} s, since attempts keep failing at once", wait)));
    record_.log_event("restart", {{"attempt", next}});
    tell("restart", record_.status(roster_, nullptr), explanation_.cause);
  }

  EventLoop& loop_;
  Console& console_;
  const JobSpec& spec_;
  const config::Plan& plan_ = spec_.plan;
  const std::string& id_ = spec_.id;
  std::optional<Handover> handover_;
  Connector connector_;
  const std::shared_ptr<LogWriter> log_folder_ = std::make_shared<LogWriter>(
      loop_, plan_.log_dir.value, plan_.name.value, handover_ ? handover_->start.log_folder : "");
  JobRecord record_{console_, log_folder_, spec_};  // waits until the folder is made
  const std::optional<ControllerCommand> controller_command_ =
      user_controller_command(plan_, spec_.code, connector_.environment, log_folder_->path());
  const JobMachine::Policy policy_ = policy_of(connector_, controller_command_.has_value());
  const std::optional<HostId> controller_host_ = policy_.sizes.controller_host();

  HostSet hosts_{connector_, hosts_of(plan_, controller_host_.has_value()), host_handlers()};
  IdVector<HostId, HostSetup> setups_;
  std::map<HostId, PendingRequest> awaited_tails_;
  LateOutput late_output_{console_, hosts_};
  Preloading preloading_{hosts_, console_, spec_};
  LeftoverRemoval leftovers_{connector_, id_};
  StopRequests stop_requests_{connector_, stop_handlers()};
  HostCopies copies_{hosts_, connector_.environment};
  HostPreparation preparation_{
      {connector_, console_, hosts_, spec_, copies_, controller_command_, log_folder_->path(),
       handover_ ? handover_->start.inventories : std::map<HostId, link::Inventory>(),
       [this] { record_.code().folder = copies_.folder(); },
       [this](HostId host, const std::optional<Problem>& problem) { prepared(host, problem); }}};
  JobResults results_{connector_, console_, hosts_, setups_};
  HealthChecks health_{{connector_, console_, hosts_, record_, setups_,
                        [this](const Event& event) { decide(event); }}};
  std::set<std::string> kept_warnings_given_;
  Rendezvous rendezvous_{
      connector_,
      hosts_,
      setups_,
      {.warn = [this](const std::string& text) { console_.say("warning: " + text); },
       .on_done = [this] { decide(event::Arranged{}); },
       .on_failure = [this](HostId host, const Problem& problem) { fail(problem, host); }}};

  JobMachine machine_{
      policy_,
      {.last_heard = [this](HostId host) { return hosts_[host].last_heard(); },
       .symptom_of =
           [this](ProcessId id) { return attempt_ ? attempt_->symptom_of(id) : std::nullopt; },
       .has_timeout = [this] { return attempt_ && attempt_->has_timeout(); }}};
  std::deque<Event> events_;
  Roster roster_;  // of the latest attempt
  Measurement measurement_{hosts_, roster_};
  StackQuery stack_query_{loop_, hosts_, roster_};
  StackAnswers stack_answers_{stack_query_, roster_};
  SampleWriter samples_{*log_folder_};
  const Monitor::Context monitoring_{loop_,
                                     console_,
                                     record_,
                                     *log_folder_,
                                     roster_,
                                     measurement_,
                                     stack_query_,
                                     samples_,
                                     [this] { return machine_.last_progress(); },
                                     [this](const std::string& diagnosis) {
                                       tell("hang", record_.status(roster_, nullptr), diagnosis);
                                     }};
  const Attempt::Context context_{
      loop_,      console_, hosts_,       record_,
      plan_,      id_,      *log_folder_, [this](const Event& event) { decide(event); },
      monitoring_};

  // These three belong to the latest attempt.
  std::optional<Attempt> attempt_;
  bool attempt_is_open_ = false;
  Explanation explanation_;

  // While workers start, the roster is incomplete, and is about to be saved.
  CodeReport code_report_{connector_, spec_, record_, [this] {
                            if (attempt_ && attempt_->has_started()) record_.save(roster_, nullptr);
                          }};
  Timer time_limit_{loop_};
  bool is_over_ = false;  // the loop runs only to wait for the disk
  bool has_ended_ = false;
  JobControl control_{loop_,
                      console_,
                      hosts_,
                      plan_,
                      measurement_,
                      stack_answers_,
                      {id_, log_folder_->path()},
                      handover_ && handover_->socket ? std::move(handover_->socket)
                                                     : watch::StatusServer::listen(id_),
                      {[this] { return snapshot(); },
                       [this](const Signalled& signalled) { interrupt(signalled); }}};
};

}  // namespace

JobEnd run_job(EventLoop& loop, Children& children, Console& console, const JobSpec& job,
               Connector::Carrier carrier, std::optional<Handover> handover) {
  if (const auto shortage = check_launcher_files(std::ssize(job.plan.hosts), 0)) {
    throw ProblemError(*shortage);
  }
  return Job(loop, children, console, job, std::move(carrier), std::move(handover)).run();
}

}  // namespace platoon::launcher
