#pragma once

// The agent's end of the link. It hands each of the launcher's messages to the part of the agent
// that it concerns, and sends heartbeats. Whatever ends the link, the workers are stopped before
// the agent exits.

#include <optional>
#include <string>

#include "agent/claims/claim_service.hpp"
#include "agent/container/container.hpp"
#include "agent/health/health_service.hpp"
#include "agent/job_lock.hpp"
#include "agent/launcher_link.hpp"
#include "agent/services/services.hpp"
#include "agent/snapshots/copy_service.hpp"
#include "agent/worker_group.hpp"
#include "base/children.hpp"
#include "link/messages.hpp"

namespace platoon::agent {

class Agent {
 public:
  Agent(Fd input, Fd output, Fd keeper, bool is_in_container);

  void run();

 private:
  void receive(std::string_view frame);
  void handle(const link::Heartbeat&) {}
  void handle(const link::StreamCredit& credit);
  void handle(const link::Start& start);
  void handle(const link::RanksEnded& ended);
  void handle(const link::Stop& stop);
  void handle(const link::Kill&);
  void handle(const link::TunnelFrame& frame) { services_.receive(frame); }
  void handle(const link::EndProbing&) { services_.end_probing(); }
  void handle(const link::Signal& signal);
  void handle(const link::Fenced& fenced);
  void handle(const link::Input& input);
  void handle(const link::Announce& announce) { claims_.announce(announce.waiters); }
  void handle(const link::ReleaseGpus& release) { claims_.release(release.job); }
  void handle(const link::KeepLink& request) { link_.keep(request); }
  void handle(const link::HandOver& request) { link_.hand_over(request); }
  void handle(const link::Goodbye&) { shut_down(); }
  void handle(const link::PublishExclusion& exclusion) { health_.publish(exclusion); }
  void handle(const link::Preload& preload) {
    preloader_.begin(preload, worker_, job_.host_timeout_ms);
  }
  void handle(const link::ImportsLearned& learned) { preloader_.learn(learned); }
  void handle(const link::ServeFiles& request) { services_.serve_files(request.tunnel); }
  void handle(const link::Request& request);

  // The requests that concern the job or the GPUs. Services answers all others.
  void serve(const link::Prepare& prepare, const SendReply& reply);
  void serve(const link::OpenContainer& request, const SendReply& reply);
  void serve(const link::Inspect&, const SendReply& reply);
  void serve(const link::Measure& measure, const SendReply& reply);
  void serve(const link::ReadStacks& request, const SendReply& reply);
  void serve(const link::StoreReader& piece, const SendReply& reply);
  void serve(const link::ListGpus& request, const SendReply& reply);
  void serve(const link::Subscribe& subscribe, const SendReply& reply);
  void serve(const link::ClaimGpus& request, const SendReply& reply);
  void serve(const link::OpenCopy& open, const SendReply& reply) { copy_.serve(open, reply); }
  void serve(const link::StoreSnapshotPiece& piece, const SendReply& reply) {
    copy_.serve(piece, reply);
  }
  void serve(const link::CloseCopy& close, const SendReply& reply) { copy_.serve(close, reply); }
  void serve(const link::FindAgent& request, const SendReply& reply) {
    link_.find_agent(request, reply);
  }
  void serve(const link::AwaitTails&, const SendReply& reply);
  void serve(const link::CheckGpus& check, const SendReply& reply) { health_.serve(check, reply); }
  void serve(const link::RunHealthCheck& run, const SendReply& reply) { health_.serve(run, reply); }
  static void serve(const link::DismissAgents& request, const SendReply& reply);
  static void serve(const link::KillLeftovers& request, const SendReply& reply);
  void serve(const auto& request, const SendReply& reply) { services_.serve(request, reply); }

  void check_host(const SendReply& reply);
  link::Prepared check_program();
  void add_gpus(const link::Prepared& prepared, const SendReply& reply);
  void note_start(const link::Start& start);
  void report(const link::ToLauncher& message);
  void schedule_heartbeat();
  void link_ended(bool may_resume);
  void fail(const Problem& problem);
  void give_up_on_launcher();
  void shut_down();

  EventLoop loop_;
  Children children_{loop_};
  ToolRunner tools_{loop_, children_};
  LauncherLink link_;
  AsyncFd keeper_;
  Timer heartbeat_{loop_};
  // How long the launcher has been silent. It is counted in heartbeats and not read off the clock,
  // so that time in which this process was suspended does not count.
  std::int64_t silent_ms_ = 0;
  link::Prepare job_{.host_timeout_ms = 60'000};
  SpawnRequest worker_;
  std::optional<JobLock> job_lock_;
  ClaimService claims_{loop_};
  CopyService copy_{loop_};
  HealthService health_{loop_, children_, job_, worker_};
  Services services_{loop_, children_,
                     [this](const link::ToLauncher& message) { report(message); }};
  ReaderStore readers_{loop_};
  Preloader preloader_{loop_, children_,
                       [this](const link::ToLauncher& message) { report(message); }};
  std::optional<WorkerGroup> group_;
  std::optional<Container> container_;  // if there is one, it has the workers in place of `group_`
  bool is_in_container_;
  bool has_processes_ = false;  // from Start until Cleared
  bool is_shutting_down_ = false;
};

}  // namespace platoon::agent
