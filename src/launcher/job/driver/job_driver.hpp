#pragma once

// Owns the parts of a running job and connects them to the JobMachine, which makes every decision.
// Only run_job uses it.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "launcher/job/attempt.hpp"
#include "launcher/job/health/health_checks.hpp"
#include "launcher/job/job.hpp"
#include "launcher/job/job_control.hpp"
#include "launcher/job/job_notices.hpp"
#include "launcher/job/leftover_removal.hpp"
#include "launcher/job/logs/late_output.hpp"
#include "launcher/job/logs/log_writer.hpp"
#include "launcher/job/machine/job_machine.hpp"
#include "launcher/job/report/code_report.hpp"
#include "launcher/job/results.hpp"
#include "launcher/job/start/host_preparation.hpp"
#include "launcher/job/start/preloading.hpp"
#include "launcher/job/start/rendezvous.hpp"
#include "launcher/job/start/user_controller.hpp"
#include "launcher/job/stop_requests.hpp"
#include "launcher/snapshot/host_copies.hpp"

namespace platoon::launcher {

class JobDriver {
 public:
  JobDriver(EventLoop& loop, Children& children, Console& console, const JobSpec& spec,
            Connector::Carrier carrier, std::optional<Handover> handover);
  JobDriver(const JobDriver&) = delete;
  ~JobDriver() { console_.listen({}); }

  JobEnd run();

 private:
  static JobMachine::Policy policy_of(const Connector& connector, bool has_controller);
  static std::vector<config::Host> hosts_of(const config::Plan& plan, bool has_controller);
  std::map<HostId, Problem> obstacles_to_return() const;
  void await_disk();
  HostSetup blank_setup(HostId host) const;
  void renew_roster();
  watch::Snapshot snapshot();
  void fail(const Problem& problem, std::optional<HostId> host = {});
  void decide(const Event& event);

  // In job_inputs.cpp.
  template <class Message>
  void on(HostId host, const Message& message);
  void on(HostId host, const link::TunnelOpened& opened);
  void on(HostId host, const link::TunnelFrame& frame);
  void on(HostId host, const link::Cleared& cleared);
  void on(HostId host, const link::AgentSignalled& signalled);
  void on(HostId host, const link::WorkerEnded& ended);
  void on(HostId host, const link::ImportsLearned& learned);
  void on(HostId host, const link::StartsCold& cold);
  void on(HostId host, const link::InputTaken& taken);
  void on(HostId host, const link::WorkerStarted& started);
  HostSet::Handlers host_handlers();
  void prepare(HostId host, const link::Hello& hello);
  void prepared(HostId host, const std::optional<Problem>& problem);
  void forget_link(HostId host);
  void remove_leftovers(HostId host, const Problem& problem);
  void interrupt(const Signalled& signalled);
  StopRequests::Handlers stop_handlers();

  // In job_actions.cpp.
  void act(const Action& action);
  void arrange();
  void deliver_results();
  void start_attempt();
  void reach_time_limit();
  void stop_workers(HostId host);
  void await_tails(HostId host);
  void end_attempt();
  void fetch_results();
  void finish();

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
  JobNotices notices_{connector_, console_, hosts_, record_, *log_folder_, roster_};
  Measurement measurement_{hosts_, roster_};
  StackQuery stack_query_{loop_, hosts_, roster_};
  StackAnswers stack_answers_{stack_query_, roster_};
  SampleWriter samples_{*log_folder_};
  const Monitor::Context monitoring_{
      loop_,
      console_,
      record_,
      *log_folder_,
      roster_,
      measurement_,
      stack_query_,
      samples_,
      [this] { return machine_.last_progress(); },
      [this](const std::string& diagnosis) { notices_.hang(diagnosis); }};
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

}  // namespace platoon::launcher
