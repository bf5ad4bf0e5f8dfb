#include "launcher/job/job.hpp"

#include <csignal>
#include <deque>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "config/error.hpp"
#include "launcher/hosts/folder_sync.hpp"
#include "launcher/hosts/host_link.hpp"
#include "launcher/job/attempt.hpp"
#include "launcher/job/audience.hpp"
#include "launcher/job/logs/log_folder.hpp"
#include "launcher/job/machine/job_machine.hpp"
#include "launcher/job/machine/pause_watch.hpp"
#include "launcher/job/start/rendezvous.hpp"
#include "launcher/job/start/user_controller.hpp"
#include "launcher/terminal/job_process.hpp"

namespace platoon::launcher {
namespace {

using std::chrono::milliseconds;

JobMachine::Policy policy_of(const config::Plan& plan, bool has_controller) {
  const std::int64_t host_timeout_ms = to_milliseconds(plan.host_timeout.value);
  return {.sizes = {static_cast<int>(plan.hosts.size()), plan.spares.value, plan.min_hosts.value,
                    has_controller},
          .host_timeout = milliseconds(host_timeout_ms),
          .heartbeat = milliseconds(link::heartbeat_interval_ms(host_timeout_ms)),
          .stall_timeout = milliseconds(to_milliseconds(plan.stall_timeout.value)),
          .max_restarts = plan.max_restarts.value};
}

// Holds the links, turns what they say into events for the machine, and carries out what it
// decides. A `host` is an id: a place in the plan, or the one after for the controller's agent.
class Job {
 public:
  Job(EventLoop& loop, Children& children, Console& console, const config::Plan& plan)
      : loop_(loop),
        console_(console),
        plan_(plan),
        connector_(loop, children, console, plan),
        hosts_(plan.hosts) {
    if (controller_command_) hosts_.push_back(user_controller_host(plan));
    setups_.resize(hosts_.size());
    links_.resize(hosts_.size());
    for (int host = 0; host < std::ssize(hosts_); ++host) {
      roster_.names.push_back(hosts_[host].name);
      connect(host);
    }
    draw_up_roster();
    record_.save(roster_, nullptr);
    audience_.announce();
    console_.listen(
        {.on_signal = [this](int signal) { interrupt(signal); },
         .on_caught_up =
             [this] {
               if (attempt_) attempt_->output().console_caught_up();
             },
         .on_input =
             [this](std::string bytes) { audience_.take_front_end_input(std::move(bytes)); }});
    tick();
  }

  Job(const Job&) = delete;
  ~Job() { console_.listen({}); }

  ExitCode run() {
    loop_.run();
    const Outcome& outcome = machine_.outcome();
    if (outcome.attempt < 0) draw_up_roster();
    record_.make_room();
    end_attempt();
    const std::string report = final_report(outcome, roster_, explanation_, log_folder_);
    if (!report.empty()) console_.say(report);
    if (outcome.signal != 0) console_.show(StoppedBy{outcome.signal});
    // Whoever follows the logs stops reading once the record has an outcome.
    record_.log_event("job_ended", {});
    record_.save(roster_, &outcome);
    has_ended_ = true;
    audience_.close(outcome.exit_code == kSuccess && outcome.signal == 0);
    return outcome.exit_code;
  }

 private:
  // --- Links

  void connect(int host) {
    setups_[host] = {hosts_[host]};
    // This may run inside the old link's own handler.
    old_links_.push_back(std::move(links_[host]));
    links_[host] = std::make_unique<HostLink>(
        connector_, hosts_[host],
        HostLink::Handlers{[this, host](const link::ToLauncher& message) { hear(host, message); },
                           [this, host](const std::string& why) {
                             sync_.cancel(host);
                             decide(event::LinkEnded{host, why});
                           }});
  }

  void send(int host, const link::ToAgent& message) { links_[host]->send(message); }

  void hear(int host, const link::ToLauncher& message) {
    decide(event::HostHeard{host});
    std::visit([this, host](const auto& body) { this->on(host, body); }, message);
  }

  void on(int, const link::Heartbeat&) {}

  void on(int host, const link::Hello& hello) {
    record_.log_event("host_connected",
                      {{"host", hosts_[host].name}, {"connection", links_[host]->connection()}});
    decide(event::HostGreeted{host});
    try {
      link::Prepare request = prepare(setups_[host], hello, plan_, environment_, id_);
      request.host = host;
      if (controller_command_ && is_controllers(host)) {
        request.command = controller_command_->command;
        request.folder = controller_command_->folder;
      }
      if (is_controllers(host) || !needs_copy(setups_[host], plan_)) return send(host, request);
      sync_.copy(host, hosts_[host].name, on_host(request.folder, setups_[host]),
                 [this, host, request](const std::string& fault) {
                   fault.empty() ? send(host, request) : fail(Failure::Kind::host, host, fault);
                 });
    } catch (const config::Error& error) {
      fail(Failure::Kind::lacking, host, error.what());
    }
  }

  void on(int host, const link::Prepared& prepared) {
    std::vector<std::string> missing = prepared.missing;
    try {
      if (!is_controllers(host)) missing = take_answer(setups_[host], prepared, plan_);
    } catch (const GpuFault& fault) {
      return fail(Failure::Kind::host, host, fault.what());
    }
    if (!missing.empty()) return fail(Failure::Kind::lacking, host, join(missing, "\n"));
    const int workers = static_cast<int>(setups_[host].placement.workers.size());
    decide(event::HostReady{host, is_controllers(host) ? 1 : workers});
  }

  void on(int host, const link::ServiceReply& reply) {
    sync_.receive(host, reply);
    rendezvous_.receive(host, reply);
    if (attempt_) attempt_->receive(host, reply);
  }

  void on(int host, const link::Fault& fault) { fail(Failure::Kind::host, host, fault.message); }

  void on(int host, const link::Cleared& cleared) {
    for (const int pid : cleared.unkillable_pids) {
      record_.log_event("process_survived", {{"host", hosts_[host].name}, {"pid", pid}});
      console_.say(
          fmt::format("warning: process {} on {} could not be killed; it is another "
                      "user's, or stuck in the kernel",
                      pid, hosts_[host].name));
    }
    audience_.host_cleared(host);
    decide(event::HostCleared{host});
  }

  void on(int host, const link::Measured& measured) { audience_.receive(host, measured); }
  void on(int, const link::InputTaken&) { audience_.input_taken(); }

  void on(int host, const link::WorkerStarted& started) {
    attempt().receive(host, started);
    if (!roster_.is_controller(started.rank)) audience_.process_started(host, started.rank);
    if (attempt().has_started() && machine_.is_running()) audience_.job_is_up();
  }

  // Every other message is for the attempt alone.
  void on(int host, const auto& message) { attempt().receive(host, message); }

  Attempt& attempt() {
    if (!attempt_) throw wire::Malformed("its agent spoke of workers while none ran");
    return *attempt_;
  }

  bool is_controllers(int host) const { return host == std::ssize(plan_.hosts); }

  // --- Events

  void interrupt(int signal) {
    record_.log_event("signal_received", {{"signal", signal_name(signal)}});
    if (is_for_workers(signal)) {
      for (const int host : machine_.members()) send(host, link::Signal{signal});
      return;
    }
    decide(event::Interrupted{signal});
    if (attempt_) attempt_->output().stop_waiting_for_console();
  }

  watch::Snapshot snapshot() const {
    watch::Snapshot snapshot{
        .folder = log_folder_,
        .record = record_.text(roster_, has_ended_ ? &machine_.outcome() : nullptr)};
    if (machine_.is_stopping() && !has_ended_) snapshot.activity = "stopping";
    if (machine_.is_restarting()) snapshot.activity = "restarting";
    return snapshot;
  }

  void tick() {
    tick_timer_.start(policy_.heartbeat, [this] {
      old_links_.clear();
      for (const auto& link : links_) link->send(link::Heartbeat{});
      // Workers that wait for a slow reader do not hang.
      if (attempt_ && attempt_->output().holds_back()) decide(event::Progressed{});
      decide(event::Tick{});
      tick();
    });
  }

  void fail(Failure::Kind kind, int host, std::string message) {
    decide(event::Failed{{kind, host, std::move(message)}});
  }

  // An event that arises from an action waits until the actions before it are done.
  void decide(const Event& event) {
    const bool is_deciding = !events_.empty();
    if (const auto pause = pause_watch_.check()) events_.emplace_back(event::Paused{*pause});
    events_.push_back(event);
    if (is_deciding) return;
    for (; !events_.empty(); events_.pop_front()) {
      for (const Action& action : machine_.handle(events_.front(), Clock::now())) act(action);
    }
  }

  // --- Actions

  void act(const Action& action) {
    const Outcome& outcome = machine_.outcome();
    const int host = action.host;
    switch (action.kind) {
      case Action::Kind::arrange:
        return arrange();
      case Action::Kind::cancel_arranging:
        return rendezvous_.cancel();
      case Action::Kind::start_workers:
        return start_attempt();
      case Action::Kind::inspect:
        if (attempt_) attempt_->tell_all(link::Inspect{});
        return;
      case Action::Kind::announce_stop:
        audience_.job_is_ending();
        return console_.say(stop_notice(outcome, roster_));
      case Action::Kind::announce_restart:
        return announce_restart();
      case Action::Kind::finish:
        return loop_.stop();
      case Action::Kind::connect:
        return connect(host);
      case Action::Kind::stop_workers:
        return send(host, link::Stop{outcome.failures.empty()
                                         ? ""
                                         : describe(outcome.failures.front(), roster_)});
      case Action::Kind::kill_workers:
        return send(host, link::Kill{});
      case Action::Kind::close_link:
        return links_[host]->close();
      case Action::Kind::drop_link:
        sync_.cancel(host);
        return links_[host]->drop();
      case Action::Kind::warn_of_silence:
        return console_.say(fmt::format("warning: {} does not answer; waiting up to {:g} s in all",
                                        hosts_[host].name, plan_.host_timeout.value.count()));
      case Action::Kind::warn_of_absence:
        record_.log_event("host_left_out", {{"host", hosts_[host].name},
                                            {"message", machine_.problem_of(host).message}});
        return console_.say(
            "warning: going on without " +
            join(split(describe(machine_.problem_of(host), roster_), '\n'), "\n  "));
    }
  }

  void arrange() {
    int workers = 0;
    for (const int host : machine_.members()) {
      workers += static_cast<int>(setups_[host].placement.workers.size());
    }
    // A job that has lost hosts goes on without its input.
    if (machine_.outcome().attempt >= 0 || plan_.input_rank.value < workers) {
      return rendezvous_.arrange(machine_.members());
    }
    fail(Failure::Kind::lacking, -1,
         fmt::format("--stdin {} names no worker; the job's last rank is {}",
                     plan_.input_rank.value.value_or(0), workers - 1));
  }

  void draw_up_roster() {
    roster_ = {.attempt = std::max(0, machine_.outcome().attempt), .names = roster_.names};
    for (const int host : machine_.members()) {
      roster_.hosts.push_back(
          {.name = hosts_[host].name, .connection = links_[host]->connection(), .id = host});
    }
    if (!controller_command_) return;
    roster_.controller = {.device = "cpu"};
    roster_.controller_host = {.name = hosts_.back().name,
                               .id = static_cast<int>(plan_.hosts.size())};
  }

  void start_attempt() {
    attempt_.reset();
    attempt_is_open_ = true;
    draw_up_roster();
    std::vector<HostSetup> members;
    for (const int host : machine_.members()) members.push_back(setups_[host]);
    try {
      attempt_.emplace(context_, roster_, std::move(members));
    } catch (const std::exception& error) {
      fail(Failure::Kind::launcher, -1, error.what());
      for (int host = 0; host < std::ssize(hosts_); ++host) decide(event::HostCleared{host});
    }
  }

  // The attempt stays until the next starts, since this may run inside one of its methods.
  void end_attempt() {
    if (!std::exchange(attempt_is_open_, false)) return;
    audience_.attempt_ended();
    const std::vector<Failure>& failures = machine_.outcome().failures;
    if (attempt_) attempt_->output().finish();
    if (failures.empty()) return;
    explanation_ =
        attempt_ ? attempt_->explain(failures) : Explanation{describe(failures.front(), roster_)};
    record_.note_failure(roster_, failures, explanation_);
  }

  void announce_restart() {
    end_attempt();
    const int next = roster_.attempt + 1;
    const auto wait = std::chrono::duration_cast<std::chrono::seconds>(machine_.backoff()).count();
    console_.say(failure_report(fmt::format("attempt {}", next - 1), explanation_, log_folder_));
    console_.say(fmt::format(
        "restart {} of {}{}", next, plan_.max_restarts.value,
        wait == 0 ? "" : fmt::format(" in {} s, since attempts keep failing at once", wait)));
    record_.log_event("restart", {{"attempt", next}});
  }

  EventLoop& loop_;
  Console& console_;
  const config::Plan& plan_;
  const Environment environment_ = current_environment();
  const std::string id_ = random_id(12);
  const std::string log_folder_ = create_log_folder(plan_.log_dir.value, plan_.name.value);
  const std::optional<ControllerCommand> controller_command_ =
      user_controller_command(plan_, environment_, log_folder_);
  const JobMachine::Policy policy_ = policy_of(plan_, controller_command_.has_value());
  Connector connector_;
  JobRecord record_{console_, log_folder_, id_, plan_};

  // By host id.
  std::vector<config::Host> hosts_;
  std::vector<HostSetup> setups_;
  std::vector<std::unique_ptr<HostLink>> links_;

  std::vector<std::unique_ptr<HostLink>> old_links_;
  JobMachine machine_{
      policy_, [this](int rank) { return attempt_ ? attempt_->symptom_of(rank) : std::nullopt; },
      Clock::now()};
  std::deque<Event> events_;
  PauseWatch pause_watch_{2 * policy_.heartbeat};
  Timer tick_timer_{loop_};
  const Attempt::Context context_{
      loop_,
      console_,
      record_,
      plan_,
      id_,
      log_folder_,
      [this](int host, const link::ToAgent& message) { send(host, message); },
      [this](const Event& event) { decide(event); }};
  FolderSync sync_{connector_, context_.send};
  Rendezvous rendezvous_{
      connector_,
      setups_,
      {context_.send, [this](const std::string& text) { console_.say("warning: " + text); },
       [this] { decide(event::Arranged{}); },
       [this](int host, const std::string& why) { fail(Failure::Kind::host, host, why); }}};

  // Of the latest attempt.
  Roster roster_;
  std::optional<Attempt> attempt_;
  bool attempt_is_open_ = false;
  Explanation explanation_;

  bool has_ended_ = false;
  Audience audience_{
      loop_,
      console_,
      plan_,
      roster_,
      {id_, log_folder_},
      {[this] { return snapshot(); }, [this](int signal) { interrupt(signal); }, context_.send}};
};

}  // namespace

int run_job(const config::Plan& plan, Fd front_end) {
  return run_job_process(std::move(front_end), [&](auto& loop, auto& children, auto& console) {
    if (plan.quiet.value) console.be_quiet();
    return Job(loop, children, console, plan).run();
  });
}

}  // namespace platoon::launcher
