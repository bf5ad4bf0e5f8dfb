#include "agent/agent.hpp"

#include <unistd.h>

#include <csignal>

#include "agent/gpus/inventory.hpp"
#include "agent/health/exclusions.hpp"
#include "agent/mpi/detection.hpp"
#include "agent/processes/keeper.hpp"
#include "agent/processes/process_tree.hpp"
#include "agent/workers/code_files.hpp"
#include "agent/workers/leftovers.hpp"
#include "agent/workers/preflight.hpp"
#include "agent/workers/worker_limits.hpp"

namespace platoon::agent {
namespace {

Fd with_greeting(Fd output) {
  write_all(output.get(), std::string(link::kGreeting).append(link::kVersion) + "\n");
  return output;
}

constexpr auto kAgentFailed = Problem::Code::agent_failed;

}  // namespace

Agent::Agent(Fd input, Fd output, Fd keeper, bool is_in_container)
    : link_(loop_, std::move(input), with_greeting(std::move(output)),
            {.on_heard = [this] { silent_ms_ = 0; },
             .on_message = [this](std::string_view frame) { receive(frame); },
             .on_end = [this](bool may_resume) { link_ended(may_resume); },
             .on_new_stream =
                 [this](int descriptor, int in_place_of) {
                   give_keeper_stream(keeper_.get(), descriptor, in_place_of);
                 }}),
      keeper_(loop_, std::move(keeper)),
      is_in_container_(is_in_container) {}

void Agent::run() {
  keeper_.when_readable([this] { fail({kAgentFailed, "the agent's outer process was killed"}); });
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    loop_.on_signal(signal, [this, signal] {
      // The agents that this one carries have got the signal too, if it is meant for their jobs.
      if (has_processes_ || !services_.carried_agents().empty())
        return report(link::AgentSignalled{signal});
      fail({kAgentFailed, "the agent got " + signal_name(signal)});
    });
  }
  report(link::Hello{this_host_name(), current_environment(), list_interfaces(), kBuiltMachine});
  schedule_heartbeat();
  loop_.run();
}

void Agent::receive(std::string_view frame) {
  const link::ToAgent message = link::decode_to_agent(frame);
  try {
    if (container_ && Container::is_about_workers(message)) {
      if (const auto* start = std::get_if<link::Start>(&message)) {
        note_start(*start);
        // It has crossed the Fault that tells of the container's end.
        if (!container_->is_open()) return report(link::Cleared{});
      }
      return container_->send(message);
    }
    std::visit([this](const auto& body) { handle(body); }, message);
  } catch (const std::exception& error) {
    fail(problem_of(error, kAgentFailed));
  }
}

void Agent::handle(const link::Request& request) {
  const SendReply reply = [this, id = request.id](link::Reply::Body body) {
    report(link::Reply{id, std::move(body)});
  };
  try {
    std::visit([&](const auto& body) { serve(body, reply); }, request.body);
  } catch (const std::exception& error) {
    reply(problem_of(error, kAgentFailed));
  }
}

void Agent::serve(const link::OpenContainer& request, const SendReply& reply) {
  const auto on_lost = [this](const Problem& problem) {
    fail(problem);
    if (has_processes_) report(link::Cleared{});
  };
  container_.emplace(
      loop_, children_, keeper_.get(),
      Container::Handlers{[this](const auto& message) { report(message); }, on_lost});
  container_->open(request, reply);
}

void Agent::serve(const link::Inspect&, const SendReply& reply) {
  reply(group_ ? group_->inspect() : link::Inspection{});
}

void Agent::serve(const link::Measure& measure, const SendReply& reply) {
  group_ ? group_->measure(measure, reply) : reply(link::Measured{});
}

void Agent::serve(const link::ReadStacks& request, const SendReply& reply) {
  readers_.when_loaded([this, request, reply] {
    try {
      group_ ? group_->read_stacks(request, reply) : reply(link::StacksRead{});
    } catch (const std::exception& error) {
      reply(problem_of(error, kAgentFailed));
    }
  });
}

void Agent::serve(const link::AwaitTails&, const SendReply& reply) {
  if (group_) group_->await_tails([this] { return link_.holds_output_back(); }, reply);
}

void Agent::serve(const link::StoreReader& piece, const SendReply& reply) {
  readers_.store(piece);
  reply(link::ReaderStored{});
}

void Agent::serve(const link::KillLeftovers& request, const SendReply& reply) {
  kill_leftovers(request.job_id, request.host);
  reply(link::LeftoversKilled{});
}

void Agent::serve(const link::DismissAgents& request, const SendReply& reply) {
  JobLock::dismiss_holders(request.job_id);
  reply(link::LeftoversKilled{});
}

void Agent::serve(const link::ListGpus& request, const SendReply& reply) {
  const GpuQuery query{request.environment, std::chrono::milliseconds(request.timeout_ms)};
  const auto listed = std::make_shared<link::GpusListed>();
  const auto finish = [this, listed, reply, awaited = std::make_shared<int>(2)] {
    if (--*awaited > 0) return;
    listed->inventory.claims = claims_.current();
    listed->exclusions = list_exclusions();
    reply(std::move(*listed));
  };
  const auto take_loads = [listed, finish](GpuUses uses) {
    listed->loads = std::move(uses.by_bus);
    finish();
  };
  request.with_loads ? measure_gpus(tools_, query, take_loads) : take_loads({});
  list_gpus(tools_, query, [listed, finish](link::Inventory inventory) {
    listed->inventory = std::move(inventory);
    finish();
  });
}

void Agent::serve(const link::ClaimGpus& request, const SendReply& reply) {
  reply(claims_.claim(request));
  // If this agent is killed, its job's claim must last until the keeper has killed the workers.
  if (request.holder.who.job != job_.job_id) return;
  for (const int socket : claims_.sockets_of(job_.job_id)) leave_with_keeper(keeper_.get(), socket);
}

void Agent::serve(const link::Subscribe& subscribe, const SendReply& reply) {
  job_.host_timeout_ms = subscribe.host_timeout_ms;
  schedule_heartbeat();
  claims_.subscribe([this](const link::Claims& claims) { report(link::ClaimsChanged{claims}); });
  reply(link::Subscribed{count_cores(own_cpus())});
}

void Agent::serve(const link::Prepare& prepare, const SendReply& reply) {
  job_ = prepare;
  copy_.redirect(job_);
  schedule_heartbeat();
  // The host's agent holds the lock.
  if (is_in_container_) return check_host(reply);
  // Time enough for an earlier agent to stop its workers, or for its keeper to kill it if frozen.
  const auto timeout =
      std::chrono::milliseconds(job_.host_timeout_ms + job_.grace_ms) + 2 * kKillTimeout;
  const auto give_up = [reply] {
    reply(Problem{kAgentFailed, "the job's earlier agent there does not leave"});
  };
  job_lock_.emplace(loop_, job_.job_id, job_.host, timeout,
                    JobLock::Handlers{.on_acquired = [this, reply] { check_host(reply); },
                                      .on_timeout = give_up,
                                      .on_wanted = [this] { shut_down(); }});
}

void Agent::check_host(const SendReply& reply) {
  if (!container_) return add_gpus(check_program(), reply);
  container_->prepare(job_, [this, reply](const link::Reply::Body& body) {
    const auto* prepared = std::get_if<link::Prepared>(&body);
    if (prepared == nullptr) return reply(body);
    // The vendors' tools and --health-check run on the host.
    worker_.folder = prepared->folder;
    worker_.environment = job_.environment = container_->host_environment();
    add_gpus(*prepared, reply);
  });
}

link::Prepared Agent::check_program() {
  Preflight preflight = check_folder_and_program(job_);
  worker_ = std::move(preflight.worker);
  const WorkerLimits fitted = fit_limits(job_.shell);
  worker_.limits = fitted.limits;
  services_.set_worker_limits(fitted.limits);
  link::Prepared prepared{.problems = std::move(preflight.problems),
                          .cores = count_cores(own_cpus()),
                          .mpi_use = job_.detect_mpi ? mpi_used_by(worker_) : link::MpiUse{},
                          .file_settings = file_settings_of(worker_),
                          .limit_warnings = fitted.warnings,
                          .open_file_limit = open_file_limit(),
                          .folder = worker_.folder};
  if (job_.digest_code && prepared.problems.empty()) prepared.code = digest_code(worker_);
  return prepared;
}

void Agent::add_gpus(const link::Prepared& prepared, const SendReply& reply) {
  const auto answer = [this, reply, prepared](link::Inventory gpus) {
    link::Prepared whole = prepared;
    whole.gpus = std::move(gpus);
    if (job_.list_gpus) whole.gpus.claims = claims_.current();
    reply(std::move(whole));
  };
  if (job_.list_gpus) {
    // Without persistence mode, NVIDIA's driver takes seconds to start each GPU.
    const std::chrono::milliseconds timeout(3 * job_.host_timeout_ms);
    list_gpus(tools_, {job_.environment, timeout}, answer);
  } else {
    answer({});
  }
}

void Agent::note_start(const link::Start& start) {
  if (has_processes_) throw std::runtime_error("told to start workers while others still run");
  has_processes_ = true;
  health_.note_start(start);
}

void Agent::handle(const link::Start& start) {
  note_start(start);
  group_.emplace(loop_, children_, job_, start, readers_,
                 [this](const auto& message) { report(message); });
  group_->start_workers(worker_, start, preloader_);
}

void Agent::handle(const link::StreamCredit& credit) {
  if (group_) group_->grant(credit.stream, credit.bytes);
}

void Agent::handle(const link::RanksEnded& ended) {
  if (!group_) return;
  for (const int rank : ended.ranks) group_->mark_ended(rank);
}

void Agent::handle(const link::Stop& stop) {
  if (group_) group_->stop(stop);
}

void Agent::handle(const link::Kill&) {
  if (group_) group_->kill();
}

void Agent::handle(const link::Signal& signal) {
  if (group_) group_->signal_workers(signal.signal);
}

void Agent::handle(const link::Fenced& fenced) {
  if (group_) group_->receive(fenced);
}

void Agent::handle(const link::Input& input) {
  if (group_) group_->receive(input);
}

void Agent::report(const link::ToLauncher& message) {
  link_.send(message);
  const bool is_cleared = std::holds_alternative<link::Cleared>(message);
  if (is_cleared) has_processes_ = false;
  if (is_cleared && is_shutting_down_ && !container_) loop_.stop();
}

void Agent::schedule_heartbeat() {
  if (silent_ms_ >= job_.host_timeout_ms) give_up_on_launcher();
  const std::int64_t interval = link::heartbeat_interval_ms(job_.host_timeout_ms);
  send_keeper_heartbeat(keeper_.get(), job_.host_timeout_ms + interval);
  heartbeat_.start(std::chrono::milliseconds(interval), [this, interval] {
    if (!link_.has_handed_over()) silent_ms_ += interval;
    if (group_) group_->report_progress();
    if (container_) container_->send(link::Heartbeat{});
    report(link::Heartbeat{});
    schedule_heartbeat();
  });
}

// A queue's agent that carries no job has nothing that a new one would lack.
void Agent::link_ended(bool may_resume) {
  const bool is_needed = !job_.job_id.empty() || !services_.carried_agents().empty();
  if (!may_resume || !is_needed) shut_down();
}

void Agent::fail(const Problem& problem) {
  const std::string why = problem.text();
  // The Fault may not arrive, since sshd closes the link when the keeper dies.
  write_all(STDERR_FILENO, why + "\n");
  report(link::Fault{problem});
  if (container_) {
    container_->send(link::Stop{why + " on " + this_host_name()});
  } else if (group_) {
    group_->stop({why + " on " + this_host_name()});
  } else if (has_processes_) {
    report(link::Cleared{});
  }
  if (!link_.forbid_resuming()) shut_down();
}

// TCP may deliver one direction seconds before the other after an outage. The launcher then still
// listens, and would see only an agent that has left without a reason.
void Agent::give_up_on_launcher() {
  if (is_shutting_down_) return;
  const Problem outage{Problem::Code::no_answer,
                       "the link was down: its agent had no answer for " +
                           std::to_string((job_.host_timeout_ms + 500) / 1000) +
                           " s from the launcher, and gave up",
                       "check the network between them, or raise --host-timeout"};
  // The Fault may be stuck behind the workers' output, which the error stream is not.
  write_all(STDERR_FILENO, outage.text() + "\n");
  report(link::Fault{outage});
  shut_down();
}

void Agent::shut_down() {
  if (std::exchange(is_shutting_down_, true)) return;
  link_.close();
  claims_.announce({});
  if (container_)
    return container_->close(std::chrono::milliseconds(job_.grace_ms), [this] { loop_.stop(); });
  // This agent's keeper would kill the agents that it carries before their workers have saved.
  if (!has_processes_) return services_.carried_agents().close_all([this] { loop_.stop(); });
  group_->stop({"the launcher has gone"});
  group_->read_without_credit();
}

}  // namespace platoon::agent
