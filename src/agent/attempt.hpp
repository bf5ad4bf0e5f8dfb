#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "agent/mpi/mpi_service.hpp"
#include "agent/workers/error_files.hpp"
#include "agent/workers/host_gauges.hpp"
#include "agent/workers/usage_meter.hpp"
#include "agent/workers/worker_input.hpp"
#include "agent/workers/worker_service.hpp"
#include "base/children.hpp"
#include "link/messages.hpp"
#include "link/status_page.hpp"
#include "link/stream_sender.hpp"

namespace platoon::agent {

// One run of this host's workers, and of everything that they start. Its last message is Cleared.
class Attempt {
 public:
  using Report = std::function<void(const link::ToLauncher&)>;

  Attempt(EventLoop& loop, Children& children, const link::Prepare& job, const link::Start& start,
          Report report);
  ~Attempt();

  // Throws if a worker cannot be started; those already running still need `stop`.
  void start_workers(const SpawnRequest& common, const link::Start& start);

  void grant(link::StreamId stream, std::size_t bytes);
  void mark_ended(int rank) { page_.mark_ended(rank); }
  void receive(const link::Fenced& fenced) { mpi_.receive(fenced); }
  void receive(const link::Input& input);
  void receive(const link::Measure& measure);
  void signal_workers(int signal) const;
  void report_progress();
  void report_inspection();
  void stop(const std::string& failure);
  void kill();
  // Nobody takes the output any more. It is still read, so that workers can finish in their grace.
  void discard_output();

 private:
  Attempt(EventLoop& loop, Children& children, const link::Prepare& job, const link::Start& start,
          Report report, Fd page);
  void spawn_workers(const SpawnRequest& common, const link::Start& start);
  void report_of_mpi(const link::MpiReport& report);
  void fail(const std::string& why);
  Fd open_stream(link::StreamId stream, std::size_t window);
  Fd open_input();
  void worker_ended(int rank, ExitStatus status);
  void terminate_descendants();
  void kill_until(Clock::time_point deadline);
  void processes_gone(std::vector<pid_t> unkillable);
  void report_if_cleared();

  EventLoop& loop_;
  Children& children_;
  Report report_;
  std::chrono::milliseconds grace_;
  link::StatusPage page_;
  WorkerService service_;
  std::map<link::StreamId, link::StreamSender> streams_;
  std::set<pid_t> terminated_;
  std::set<int> exiting_before_stop_;  // ranks
  std::vector<pid_t> unkillable_;
  Timer kill_timer_;
  HostGauges gauges_;
  std::map<int, pid_t> running_workers_;                          // by rank
  std::vector<std::pair<int, std::uint64_t>> reported_progress_;  // with the rank, by local rank
  ErrorFiles error_files_;
  MpiService mpi_;
  std::optional<WorkerInput> input_;
  UsageMeter meter_;
  // A worker that could not be killed may end during a later attempt.
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  int signal_sent_ = 0;
  int open_streams_ = 0;
  enum class Phase { running, terminating, killing, draining, cleared } phase_ = Phase::running;
};

}  // namespace platoon::agent
