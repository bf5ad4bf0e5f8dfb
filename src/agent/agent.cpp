#include "agent/agent.hpp"

#include <sched.h>
#include <unistd.h>

#include <csignal>

#include "agent/gpus/inventory.hpp"
#include "agent/mpi/detection.hpp"
#include "agent/processes/keeper.hpp"
#include "agent/processes/process_tree.hpp"
#include "agent/workers/preflight.hpp"

namespace platoon::agent {
namespace {

Fd greeted(Fd output) {
  write_all(output.get(), std::string(link::kGreeting).append(link::kVersion) + "\n");
  return output;
}

int usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

}  // namespace

Agent::Agent(Fd input, Fd output, Fd keeper)
    : channel_(loop_, std::move(input), greeted(std::move(output)),
               {.on_frame = [this](std::string_view frame) { receive(frame); },
                .on_end = [this](const std::string&) { leave(); }}),
      keeper_(loop_, std::move(keeper)) {}

void Agent::run() {
  keeper_.when_readable([this] { fail("the agent's outer process was killed"); });
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    loop_.on_signal(signal, [this, signal] { fail("the agent got " + signal_name(signal)); });
  }
  report(link::Hello{this_host_name(), current_environment(), list_interfaces()});
  beat();
  loop_.run();
}

void Agent::receive(std::string_view frame) {
  silent_ms_ = 0;
  const link::ToAgent message = link::decode_to_agent(frame);
  try {
    std::visit([this](const auto& body) { handle(body); }, message);
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

void Agent::handle(const link::Prepare& prepare) {
  job_ = prepare;
  beat();
  // By then a frozen agent's keeper has acted, and a live one has seen its workers out.
  const auto patience =
      std::chrono::milliseconds(job_.host_timeout_ms + job_.grace_ms) + 2 * kKillPatience;
  seat_.emplace(
      loop_, job_.job_id, job_.host, patience,
      Seat::Handlers{.on_taken = [this] { check_host(); },
                     .on_timeout = [this] { fail("the job's earlier agent there does not leave"); },
                     .on_successor = [this] { leave(); }});
}

void Agent::check_host() {
  Preflight preflight = check_folder_and_program(job_);
  worker_ = std::move(preflight.worker);
  const auto answer = [this, missing = preflight.missing](link::Inventory gpus) {
    report(link::Prepared{missing, std::move(gpus), usable_cores(), mpi_used_by(worker_)});
  };
  if (job_.list_gpus) {
    // Without persistence mode, NVIDIA's driver takes seconds to start each GPU.
    const std::chrono::milliseconds patience(3 * job_.host_timeout_ms);
    list_gpus(loop_, children_, {job_.environment, patience}, answer);
  } else {
    answer({});
  }
}

void Agent::handle(const link::Start& start) {
  if (has_processes_) throw std::runtime_error("told to start workers while others still run");
  has_processes_ = true;
  attempt_.emplace(loop_, children_, job_, start, [this](const auto& message) { report(message); });
  attempt_->start_workers(worker_, start);
}

void Agent::handle(const link::StreamCredit& credit) {
  if (attempt_) attempt_->grant(credit.stream, credit.bytes);
}

void Agent::handle(const link::RanksEnded& ended) {
  if (!attempt_) return;
  for (const int rank : ended.ranks) attempt_->mark_ended(rank);
}

void Agent::handle(const link::Stop& stop) {
  if (attempt_) attempt_->stop(stop.failure);
}

void Agent::handle(const link::Kill&) {
  if (attempt_) attempt_->kill();
}

void Agent::handle(const link::Signal& signal) {
  if (attempt_) attempt_->signal_workers(signal.signal);
}

void Agent::handle(const link::Inspect&) {
  if (attempt_) attempt_->report_inspection();
}

void Agent::handle(const link::Fenced& fenced) {
  if (attempt_) attempt_->receive(fenced);
}

void Agent::handle(const link::Input& input) {
  if (attempt_) attempt_->receive(input);
}

void Agent::handle(const link::Measure& measure) {
  if (attempt_) attempt_->receive(measure);
}

void Agent::report(const link::ToLauncher& message) {
  const bool is_cleared = std::holds_alternative<link::Cleared>(message);
  const bool follows_output = is_cleared || std::holds_alternative<link::StreamData>(message) ||
                              std::holds_alternative<link::StreamEnd>(message);
  if (follows_output) {
    channel_.send_bulk(link::encode(message));
  } else {
    channel_.send(link::encode(message));
  }
  if (is_cleared) has_processes_ = false;
  if (is_cleared && leaving_) loop_.stop();
}

void Agent::beat() {
  if (silent_ms_ >= job_.host_timeout_ms) leave();
  const std::int64_t interval = link::heartbeat_interval_ms(job_.host_timeout_ms);
  reassure_keeper(keeper_.get(), job_.host_timeout_ms + interval);
  heartbeat_.start(std::chrono::milliseconds(interval), [this, interval] {
    silent_ms_ += interval;
    if (attempt_) attempt_->report_progress();
    report(link::Heartbeat{});
    beat();
  });
}

void Agent::fail(const std::string& why) {
  // The link may be ending too: sshd closes it when the keeper dies.
  write_all(STDERR_FILENO, why + "\n");
  report(link::Fault{why});
  if (attempt_) {
    attempt_->stop(why + " on " + this_host_name());
  } else if (has_processes_) {
    report(link::Cleared{});
  }
}

void Agent::leave() {
  if (std::exchange(leaving_, true)) return;
  channel_.close();
  if (!has_processes_) return loop_.stop();
  attempt_->stop("the launcher has gone");
  attempt_->discard_output();
}

}  // namespace platoon::agent
