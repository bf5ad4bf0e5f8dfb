#pragma once

// One run of the job's processes. All that a restart makes afresh is here: ranks, logs, and the
// controller with its keys and store, so nothing of one attempt can reach the next.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "controller/server.hpp"
#include "launcher/hosts/network/controller_tunnels.hpp"
#include "launcher/job/frameworks/framework_setup.hpp"
#include "launcher/job/frameworks/mpi_world.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/logs/worker_output.hpp"
#include "launcher/job/machine/job_events.hpp"
#include "launcher/job/machine/progress_filter.hpp"
#include "launcher/job/machine/root_cause.hpp"
#include "launcher/job/monitor/final_stacks.hpp"
#include "launcher/job/monitor/monitor.hpp"
#include "launcher/job/report/error_file.hpp"
#include "launcher/job/report/report.hpp"
#include "launcher/job/start/launch.hpp"

namespace platoon::launcher {

class Attempt {
 public:
  // The parts of the job that an attempt uses. They outlive it.
  struct Context {
    EventLoop& loop;
    Console& console;
    HostSet& hosts;
    JobRecord& record;
    const config::Plan& plan;
    std::string job_id;
    LogWriter& log_folder;
    std::function<void(const Event&)> decide;
    const Monitor::Context& monitoring;
  };

  // Starts the processes of `roster`. `members` has the setup of each of its hosts, in order. If it
  // throws, no process was started.
  Attempt(const Context& context, Roster& roster, std::vector<HostSetup> members);

  // These throw wire::Malformed if the message is not `host`'s to send.
  void receive(HostId host, const link::WorkerStarted& started);
  void receive(HostId host, const link::WorkerEnded& ended);
  void receive(HostId host, const link::StreamData& data);
  void receive(HostId host, const link::StreamEnd& end) { output_.end(host, end.stream); }
  void receive(HostId host, const link::Progress& progress);
  void receive(HostId host, const link::MpiReport& report) { mpi_.receive(host, report); }
  void receive(HostId host, const link::TunnelOpened& opened) { tunnels_.receive(host, opened); }
  void receive(HostId host, const link::TunnelFrame& frame) { tunnels_.receive(host, frame); }

  // Call this at each heartbeat.
  void check_output_progress();

  bool has_started() const { return started_ == roster_.processes.size(); }
  // Whether the output of any process ends with a collective's timeout.
  bool has_timeout() const;
  // Takes the stacks, and the tree of each process for the roster. Diagnosed follows.
  void diagnose();
  // The attempt is being stopped, so its workers are no longer looked at.
  void end_monitoring() { monitor_.reset(); }
  // What the stacks that `diagnose` has taken show so far; empty if nothing.
  std::string diagnosis() const;
  // Saves the stacks that `diagnose` has taken. Call it once the attempt is over.
  Diagnosis conclude_diagnosis();
  WorkerOutput& output() { return output_; }
  std::optional<Symptom> symptom_of(ProcessId id) const;
  Explanation explain(const std::vector<Failure>& failures) const;

 private:
  controller::Server::Options controller_options();
  MpiWorld::Handlers mpi_handlers() const;
  FinalOutput final_output_of(ProcessId id) const;
  JobStacks stacks_at_end() const;
  void start_workers(int place, const FrameworkSetup& framework);
  void start_user_controller(const Roster::Process& process);
  void user_controller_ended(ExitStatus status, int signal_sent);
  void take_inspection(HostId host, const link::Inspection& inspection);
  void announce_end(int rank);
  Roster::Process& process_of(HostId host, int number);

  const Context& context_;
  std::vector<HostSetup> members_;
  Roster& roster_;
  Mailbox mailbox_{context_.loop};  // for the controller's thread
  WorkerOutput output_;
  ProgressFilter progress_;
  controller::Server controller_;
  ControllerTunnels tunnels_{context_.loop, context_.hosts};
  MpiWorld mpi_{roster_, mpi_handlers()};
  RecordedErrors recorded_errors_;
  link::RanksEnded unannounced_;
  Timer announce_timer_;
  std::vector<PendingRequest> inspections_;
  std::optional<Monitor> monitor_{context_.monitoring};
  std::optional<FinalStacks> final_stacks_;
  std::string stacks_file_;
  std::size_t started_ = 0;
  bool user_controller_has_ended_ = false;
};

}  // namespace platoon::launcher
