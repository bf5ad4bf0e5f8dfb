#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "controller/server.hpp"
#include "launcher/hosts/network/controller_tunnels.hpp"
#include "launcher/job/frameworks/mpi_world.hpp"
#include "launcher/job/frameworks/registry.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/logs/worker_output.hpp"
#include "launcher/job/machine/blame.hpp"
#include "launcher/job/machine/job_events.hpp"
#include "launcher/job/report/error_file.hpp"
#include "launcher/job/report/report.hpp"
#include "launcher/job/start/steps.hpp"

namespace platoon::launcher {

// One run of the job's processes. All that a restart makes afresh is here: ranks, logs, and the
// controller with its keys and store, so nothing of one attempt can reach the next.
class Attempt {
 public:
  // What it needs of the job, which outlives it. A `host` is an id.
  struct Context {
    EventLoop& loop;
    Console& console;
    JobRecord& record;
    const config::Plan& plan;
    std::string job_id;
    std::string log_folder;
    std::function<void(int host, const link::ToAgent&)> send;
    std::function<void(const Event&)> decide;
  };

  // Starts the processes. `roster` names their hosts, which `members` match, and gets its workers.
  // Throws before it starts any.
  Attempt(const Context& context, Roster& roster, std::vector<HostSetup> members);

  // These throw wire::Malformed if the message is not `host`'s to send.
  void receive(int host, const link::WorkerStarted& started);
  void receive(int host, const link::WorkerEnded& ended);
  void receive(int host, const link::StreamData& data);
  void receive(int host, const link::StreamEnd& end) { output_.end(host, end.stream); }
  void receive(int host, const link::Progress& progress);
  void receive(int host, const link::Inspection& inspection);
  void receive(int host, const link::MpiReport& report) { mpi_.receive(host, report); }
  void receive(int host, const link::ServiceReply& reply) { tunnels_.receive(host, reply); }

  bool has_started() const { return started_ == roster_.processes(); }
  void tell_all(const link::ToAgent& message) const;
  WorkerOutput& output() { return output_; }
  std::optional<Symptom> symptom_of(int rank) const;
  Explanation explain(const std::vector<Failure>& failures) const;

 private:
  controller::Server::Options controller_options();
  MpiWorld::Handlers mpi_handlers() const;
  Testimony testimony_of(int rank) const;
  void start_workers(int host, const FrameworkSetup& framework);
  void start_user_controller();
  void user_controller_ended(ExitStatus status, int signal_sent);
  Roster::Worker& process_of(int host, int rank);

  const Context& context_;
  std::vector<HostSetup> members_;
  Roster& roster_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  WorkerOutput output_;
  controller::Server controller_;
  ControllerTunnels tunnels_{context_.loop, context_.send};
  MpiWorld mpi_{roster_, mpi_handlers()};
  RecordedErrors recorded_errors_;
  link::RanksEnded unannounced_;
  Timer announce_timer_;
  int started_ = 0;
  bool user_controller_has_ended_ = false;
};

}  // namespace platoon::launcher
