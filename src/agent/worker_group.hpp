#pragma once

// This host's workers during one attempt, with all the processes that they start. It spawns them,
// forwards their output, and stops them. Its last message to the launcher is Cleared.

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "agent/mpi/mpi_service.hpp"
#include "agent/preload/preloader.hpp"
#include "agent/services/services.hpp"
#include "agent/stacks/stack_service.hpp"
#include "agent/workers/exit_causes.hpp"
#include "agent/workers/stop_signals.hpp"
#include "agent/workers/usage_meter.hpp"
#include "agent/workers/worker_input.hpp"
#include "agent/workers/worker_service.hpp"
#include "base/children.hpp"
#include "link/messages.hpp"
#include "link/status_page.hpp"
#include "link/stream_sender.hpp"

namespace platoon::agent {

class WorkerGroup {
 public:
  WorkerGroup(EventLoop& loop, Children& children, const link::Prepare& job,
              const link::Start& start, const ReaderStore& readers, SendMessage report);
  ~WorkerGroup();

  // Throws if a worker cannot be started; those already running still need `stop`.
  void start_workers(const SpawnRequest& common, const link::Start& start, Preloader& preloader);

  void grant(link::StreamId stream, std::size_t bytes);
  void mark_ended(int rank) { page_.mark_ended(rank); }
  void receive(const link::Fenced& fenced) { mpi_.receive(fenced); }
  void receive(const link::Input& input);
  void measure(const link::Measure& measure, const SendReply& reply);
  void read_stacks(const link::ReadStacks& request, const SendReply& reply);
  link::Inspection inspect() const;
  void signal_workers(int signal) const;
  void report_progress();
  void stop(const link::Stop& request);
  void kill();
  void await_tails(std::function<bool()> is_link_behind, SendReply reply);
  // For when the link has ended, so that no worker blocks on its pipe during the grace time.
  void read_without_credit();

 private:
  // A worker that has no process yet, with the descriptors that `request` names.
  struct Starting {
    SpawnRequest request;
    Fd input;
    Fd output;
    Fd error;
    Fd pmi_socket;
    ForkServer::Pending fork;
  };

  WorkerGroup(EventLoop& loop, Children& children, const link::Prepare& job,
              const link::Start& start, const ReaderStore& readers, SendMessage report, Fd page);
  void spawn_workers(const SpawnRequest& common, const link::Start& start, Preloader& preloader);
  void finish_start(int rank, Child forked);
  bool has_workers() const { return !running_workers_.empty() || !starting_.empty(); }
  void report_mpi(const link::MpiReport& report);
  void fail(const std::string& why);
  Fd open_stream(link::StreamId stream, std::size_t window);
  Fd open_input();
  void worker_ended(int rank, ExitStatus status);
  int signal_sent_to(pid_t worker) const;
  void kill_until(Clock::time_point deadline);
  void processes_gone(std::vector<pid_t> unkillable);
  void send_tails_soon();
  void report_if_cleared();

  EventLoop& loop_;
  Children& children_;
  SendMessage report_;
  std::chrono::milliseconds grace_;
  link::StatusPage page_;
  WorkerService service_;
  std::map<link::StreamId, link::StreamSender> streams_;
  std::map<link::StreamId, link::OutputTails::Tail> tails_;
  Callback send_tails_;
  Timer tails_timer_{loop_};
  std::set<int> exiting_before_stop_;  // ranks
  std::vector<pid_t> unkillable_;
  Timer kill_timer_;
  ResourceMonitor resources_;
  std::map<int, pid_t> running_workers_;                          // by rank
  std::vector<std::pair<int, std::uint64_t>> reported_progress_;  // (rank, steps), by local rank
  ErrorFiles error_files_;
  MpiService mpi_;
  std::optional<WorkerInput> input_;
  UsageMeter meter_;
  StackService stacks_;
  std::map<int, Starting> starting_;  // by rank
  std::vector<Child> workers_;
  std::optional<StopSignals> stop_signals_;  // while terminating
  int signal_sent_ = 0;
  int open_streams_ = 0;
  enum class GroupPhase {
    running,
    terminating,
    killing,
    draining,
    cleared
  } phase_ = GroupPhase::running;
};

}  // namespace platoon::agent
