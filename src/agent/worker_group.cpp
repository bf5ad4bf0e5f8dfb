#include "agent/worker_group.hpp"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <limits>

#include "agent/processes/inheritance.hpp"
#include "agent/processes/process_tree.hpp"

namespace platoon::agent {
namespace {

// Enough for the end of a traceback, and little for a slow link.
constexpr std::size_t kTailBytes = 2 << 10;
// How long a restart may wait for the last output.
constexpr std::chrono::milliseconds kOutputPatience{250};

void extend(link::OutputTails::Tail& tail, std::string_view bytes) {
  tail.length += bytes.size();
  tail.text += bytes.substr(bytes.size() - std::min(bytes.size(), kTailBytes));
  tail.text.erase(0, tail.text.size() - std::min(tail.text.size(), kTailBytes));
}

int local_size(const link::Start& start) { return static_cast<int>(start.workers.size()); }

}  // namespace

WorkerGroup::WorkerGroup(EventLoop& loop, Children& children, const link::Prepare& job,
                         const link::Start& start, const ReaderStore& readers, SendMessage report)
    : WorkerGroup(
          loop, children, job, start, readers, std::move(report),
          make_shared_memory(link::StatusPage::size_for(local_size(start), start.world_size))) {}

WorkerGroup::WorkerGroup(EventLoop& loop, Children& children, const link::Prepare& job,
                         const link::Start& start, const ReaderStore& readers, SendMessage report,
                         Fd page)
    : loop_(loop),
      children_(children),
      report_(std::move(report)),
      grace_(job.grace_ms),
      page_(page.get(), local_size(start), start.world_size),
      service_(loop, job, {start.ticket, local_size(start), start.world_size},
               start.tunnel_endpoint, std::move(page)),
      kill_timer_(loop),
      resources_(loop),
      // libpmix surveys the host's devices as it starts, which is as slow as listing its GPUs.
      mpi_(loop, children, running_workers_, std::chrono::milliseconds(3 * job.host_timeout_ms),
           {[this](const link::MpiReport& message) { report_mpi(message); },
            [this](const std::string& why) { fail(why); }}),
      meter_(loop, children, job, start, page_, running_workers_),
      stacks_(loop, children, readers, running_workers_, job.environment) {
  children_.when_reaped([this] {
    if (phase_ < GroupPhase::draining && !has_workers() && !has_descendants()) processes_gone({});
  });
}

WorkerGroup::~WorkerGroup() { children_.when_reaped(nullptr); }

void WorkerGroup::start_workers(const SpawnRequest& common, const link::Start& start,
                                Preloader& preloader) {
  mpi_.open(start.mpi, common,
            [this, common, start, &preloader] { spawn_workers(common, start, preloader); });
}

void WorkerGroup::spawn_workers(const SpawnRequest& common, const link::Start& start,
                                Preloader& preloader) {
  const Environment ras = start.serves_ras ? stacks_.claim_ras_port() : Environment{};
  for (int local_rank = 0; local_rank < local_size(start); ++local_rank) {
    const link::WorkerSpec& worker = start.workers[local_rank];
    Starting& starting = starting_[worker.rank];
    SpawnRequest& request = starting.request = common;
    request.cpus = worker.cpus;
    if (worker.arguments.size() < request.arguments.size())
      std::ranges::copy_backward(worker.arguments, request.arguments.end());
    for (const Environment* layer : {&ras, &start.variables, &worker.variables}) {
      for (const auto& [name, value] : *layer) request.environment[name] = value;
    }
    request.environment[link::worker_socket::kSocketVariable] = service_.socket_name();
    request.environment[link::worker_socket::kLocalRankVariable] = std::to_string(local_rank);
    error_files_.name_for(worker.rank, request.environment);
    starting.pmi_socket = mpi_.prepare_worker(worker.rank, local_rank, request.environment);
    // Other processes may be spawned while this worker waits for the fork server.
    if (starting.pmi_socket) ::fcntl(starting.pmi_socket.get(), F_SETFD, FD_CLOEXEC);
    starting.output = open_stream(worker.output, start.stream_window);
    starting.error = open_stream(worker.error, start.stream_window);
    if (worker.takes_input) starting.input = open_input();
    request.input = starting.input.get();
    request.output = starting.output.get();
    request.error = starting.error.get();
    reported_progress_.emplace_back(worker.rank, 0);
    starting.fork = preloader.fork_worker(
        request, starting.pmi_socket.get(), local_rank == 0,
        [this, rank = worker.rank](ExitStatus status) { worker_ended(rank, status); },
        [this, rank = worker.rank](Child forked) {
          try {
            finish_start(rank, std::move(forked));
          } catch (const std::system_error& error) {
            fail(error.what());
          }
        });
    if (!starting.fork) finish_start(worker.rank, {});
  }
}

// Spawns the worker unless it has been forked.
void WorkerGroup::finish_start(int rank, Child forked) {
  const Starting starting = std::move(starting_.extract(rank).mapped());
  if (forked.pid() == 0) {
    if (starting.pmi_socket) pass_to_next_child(starting.pmi_socket);
    forked = children_.start(starting.request,
                             [this, rank](ExitStatus status) { worker_ended(rank, status); });
  }
  const pid_t pid = workers_.emplace_back(std::move(forked)).pid();
  running_workers_[rank] = pid;
  report_(link::WorkerStarted{rank, pid});
}

void WorkerGroup::report_mpi(const link::MpiReport& report) {
  // MPI aborts when a peer exits, so an abort during a stop is not worth reporting.
  const bool is_late_abort =
      phase_ != GroupPhase::running && std::holds_alternative<link::MpiAborted>(report.body);
  if (!is_late_abort && phase_ < GroupPhase::draining) report_(report);
}

void WorkerGroup::fail(const std::string& why) {
  if (phase_ != GroupPhase::running) return;
  report_(link::Fault{{Problem::Code::agent_failed, why}});
  stop({why + " on " + this_host_name()});
}

// Returns the end for the worker to write to.
Fd WorkerGroup::open_stream(link::StreamId stream, std::size_t window) {
  Pipe pipe = make_pipe();
  const auto on_data = [this, stream](std::string bytes) {
    extend(tails_[stream], bytes);
    report_(link::StreamData{stream, std::move(bytes)});
  };
  const auto on_end = [this, stream] {
    --open_streams_;
    report_(link::StreamEnd{stream});
    report_if_cleared();
  };
  streams_.try_emplace(stream, loop_, std::move(pipe.read), on_data, on_end);
  ++open_streams_;
  grant(stream, window);
  return std::move(pipe.write);
}

// Returns the end for the worker to read from.
Fd WorkerGroup::open_input() {
  Pipe pipe = make_pipe();
  input_.emplace(loop_, std::move(pipe.write), [this] {
    if (phase_ != GroupPhase::cleared) report_(link::InputTaken{});
  });
  return std::move(pipe.read);
}

void WorkerGroup::receive(const link::Input& input) {
  if (input_) input_->give(input.bytes);
}

void WorkerGroup::measure(const link::Measure& measure, const SendReply& reply) {
  if (phase_ >= GroupPhase::draining) return reply(link::Measured{});
  meter_.measure(std::chrono::milliseconds(measure.window_ms), reply);
}

void WorkerGroup::read_stacks(const link::ReadStacks& request, const SendReply& reply) {
  if (phase_ >= GroupPhase::killing || running_workers_.empty()) return reply(link::StacksRead{});
  stacks_.serve(request, reply);
}

link::Inspection WorkerGroup::inspect() const {
  return phase_ == GroupPhase::cleared ? link::Inspection{}
                                       : link::Inspection{inspect_workers(running_workers_)};
}

void WorkerGroup::grant(link::StreamId stream, std::size_t bytes) {
  if (const auto found = streams_.find(stream); found != streams_.end()) found->second.grant(bytes);
}

void WorkerGroup::read_without_credit() {
  for (auto& [id, stream] : streams_) stream.grant(std::numeric_limits<std::size_t>::max() / 2);
}

void WorkerGroup::signal_workers(int signal) const { signal_scripts(running_workers_, signal); }

void WorkerGroup::report_progress() {
  if (phase_ == GroupPhase::cleared) return;
  link::Progress progress;
  for (int local_rank = 0; local_rank < std::ssize(reported_progress_); ++local_rank) {
    auto& [rank, reported] = reported_progress_[local_rank];
    const std::uint64_t collectives = page_.collectives(local_rank);
    const std::uint64_t steps = collectives + page_.progress(local_rank);
    if (std::exchange(reported, steps) != steps) progress.operations[rank] = collectives;
  }
  if (!progress.operations.empty()) report_(progress);
}

void WorkerGroup::worker_ended(int rank, ExitStatus status) {
  const int signal_sent = signal_sent_to(running_workers_.extract(rank).mapped());
  if (phase_ == GroupPhase::cleared) return;
  link::ExitContext context = status.succeeded() ? link::ExitContext{} : resources_.read();
  // A worker that seemed to be exiting may have lost only its main thread, and then die of the
  // stop's signal after all.
  const bool is_own_end = exiting_before_stop_.contains(rank) && status.signal != signal_sent;
  context.signal_sent = is_own_end ? 0 : signal_sent;
  if (running_workers_.empty()) report_progress();
  mpi_.drain(rank);
  if (!has_workers()) mpi_.close();
  if (running_workers_.empty()) stacks_.cancel();
  report_(link::WorkerEnded{rank, status, context, error_files_.take(rank)});
  page_.mark_ended(rank);
  if (running_workers_.empty() && stop_signals_ && has_descendants()) stop_signals_->advance();
}

// A wrapper may end because its script has, with no signal of its own.
int WorkerGroup::signal_sent_to(pid_t worker) const {
  const int signal = stop_signals_ ? stop_signals_->signal_sent_to(worker) : 0;
  return signal != 0 ? signal : signal_sent_;
}

void WorkerGroup::stop(const link::Stop& request) {
  if (!request.failure.empty()) page_.abort(request.failure);
  if (request.awaits_kill && phase_ == GroupPhase::terminating) {
    kill_timer_.cancel();
  } else if (phase_ == GroupPhase::terminating && !kill_timer_.pending()) {
    // The launcher has gone, so no Kill will come.
    kill_timer_.start(grace_, [this] { kill(); });
  }
  if (phase_ != GroupPhase::running) return;
  starting_.clear();
  stacks_.cancel();
  running_workers_.empty() ? mpi_.close() : mpi_.prepare_to_stop();
  if (!has_descendants()) return processes_gone({});
  phase_ = GroupPhase::terminating;
  for (const auto& [rank, pid] : running_workers_) {
    if (is_exiting(pid)) exiting_before_stop_.insert(rank);
  }
  signal_sent_ = SIGTERM;
  if (request.is_ctrl_c) service_.publish_ctrl_c();
  stop_signals_.emplace(loop_, running_workers_,
                        request.awaits_kill ? Clock::duration::max() : grace_, request.is_ctrl_c);
  if (!request.awaits_kill) kill_timer_.start(grace_, [this] { kill(); });
}

void WorkerGroup::kill() {
  if (phase_ >= GroupPhase::killing) return;
  phase_ = GroupPhase::killing;
  starting_.clear();
  stop_signals_.reset();
  signal_sent_ = SIGKILL;
  kill_until(Clock::now() + kKillTimeout);
}

void WorkerGroup::kill_until(Clock::time_point deadline) {
  std::vector<pid_t> left = kill_descendants();
  if (left.empty() || Clock::now() >= deadline) return processes_gone(std::move(left));
  kill_timer_.start(kKillInterval, [this, deadline] { kill_until(deadline); });
}

void WorkerGroup::processes_gone(std::vector<pid_t> unkillable) {
  if (phase_ >= GroupPhase::draining) return;
  phase_ = GroupPhase::draining;
  unkillable_ = std::move(unkillable);
  stop_signals_.reset();
  kill_timer_.cancel();
  for (auto& [id, stream] : streams_) stream.end_when_empty();
  report_if_cleared();
  send_tails_soon();
}

void WorkerGroup::await_tails(std::function<bool()> is_link_behind, SendReply reply) {
  send_tails_ = [this, is_link_behind = std::move(is_link_behind), reply = std::move(reply)] {
    if (!is_link_behind()) return phase_ == GroupPhase::cleared ? void() : send_tails_soon();
    read_without_credit();
    reply(link::OutputTails{tails_, unkillable_});
  };
  if (phase_ >= GroupPhase::draining) send_tails_soon();
}

void WorkerGroup::send_tails_soon() {
  if (send_tails_) tails_timer_.start(kOutputPatience, send_tails_);
}

void WorkerGroup::report_if_cleared() {
  if (phase_ != GroupPhase::draining || open_streams_ > 0) return;
  phase_ = GroupPhase::cleared;
  meter_.finish_now();
  stacks_.cancel();
  report_(link::Cleared{unkillable_});
}

}  // namespace platoon::agent
