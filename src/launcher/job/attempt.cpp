#include "launcher/job/attempt.hpp"

#include <fmt/core.h>

#include "base/interfaces.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "launcher/job/monitor/saved_stacks.hpp"

namespace platoon::launcher {
namespace {

// Ranks that end together are announced together, or the messages would be hosts times ranks.
constexpr std::chrono::milliseconds kEndedRanksDelay{10};

// Empty unless other launchers start the other hosts.
std::string describe_share_of_world(const Roster& roster, const config::Plan& plan) {
  if (!plan.torchrun || !roster.part.is_partial()) return "";
  return fmt::format(
      ", as {} of {}, to meet the other hosts' at {}", describe_ranks(roster.ranks()),
      roster.world_size(),
      endpoint_of(plan.torchrun->master_addr, std::to_string(plan.torchrun->master_port)));
}

}  // namespace

Attempt::Attempt(const Context& context, Roster& roster, std::vector<HostSetup> members)
    : context_(context),
      members_(std::move(members)),
      roster_(roster),
      output_(context.loop, context.console, context.plan, roster_, context.log_folder,
              context.hosts),
      controller_(controller_options()),
      announce_timer_(context.loop) {
  for (const std::string& warning : device_warnings(members_)) {
    if (roster_.attempt == 0) context_.console.say("warning: " + warning);
  }
  if (const std::string notice = left_behind_notice(members_);
      roster_.attempt == 0 && !notice.empty()) {
    context_.console.inform(notice);
  }
  const FrameworkSetup framework(context_.plan, members_);
  if (roster_.attempt == 0 && !framework.notice().empty()) {
    context_.console.inform(framework.notice());
  }
  if (framework.is_mpi()) mpi_.expect_every_rank();
  const std::size_t hosts = roster_.hosts.size();
  if (roster_.attempt == 0 && context_.plan.show.value.misses(roster_.world_size())) {
    context_.console.say(fmt::format("warning: {}: --show {} names none of the job's ranks",
                                     context_.plan.show.source,
                                     context_.plan.show.value.describe()));
  }
  context_.console.inform(
      fmt::format("starting {} on {}{}; logs in {}{}", count_of(roster_.worker_count(), "worker"),
                  hosts == 1 ? members_.front().config.name : count_of(hosts, "host"),
                  describe_share_of_world(roster_, context_.plan), context_.log_folder.path(),
                  roster_.attempt == 0 ? "" : fmt::format("/attempt_{}", roster_.attempt)));
  if (roster_.controller() != nullptr) start_user_controller(*roster_.controller());
  for (int place = 0; place < std::ssize(members_); ++place) start_workers(place, framework);
  members_.clear();
}

controller::Server::Options Attempt::controller_options() {
  controller::Server::Options options{.job_id = context_.job_id, .attempt = roster_.attempt};
  for (const HostSetup& host : members_) {
    options.hosts.push_back({host.config.name, host.workers()});
    options.listens_on_tcp |= !host.config.is_local;
    for (const auto& worker : host.placement.workers) options.devices.push_back(worker.device);
  }
  options.on_fault = [this, post = mailbox_.sender()](const std::string& why) {
    post([this, why] {
      context_.decide(
          event::Failed{{{Problem::Code::launcher_failed, "the controller failed: " + why}}});
    });
  };
  options.tcp_port = members_.front().controller_port;
  options.has_user_controller = roster_.controller() != nullptr;
  options.on_user_failure = [this, post = mailbox_.sender()] {
    post([this] { user_controller_ended({.code = 1}, 0); });
  };
  return options;
}

MpiWorld::Handlers Attempt::mpi_handlers() const {
  return {[this](HostId host, const link::Fenced& fenced) { context_.hosts.send(host, fenced); },
          [this](const Failure& failure) {
            context_.decide(event::RankFailed{
                failure, roster_.processes[*failure.process].ended_in.signal_sent});
          },
          [this](const std::string& text) {
            if (roster_.attempt == 0) context_.console.say("warning: " + text);
          }};
}

void Attempt::start_workers(int place, const FrameworkSetup& framework) {
  const HostSetup& setup = members_[place];
  const bool needs_tunnel = !setup.config.is_local && setup.network_choice.launcher_address.empty();
  controller::Ticket ticket = controller_.ticket_for(
      place, needs_tunnel ? "127.0.0.1" : setup.network_choice.launcher_address);
  if (!setup.config.is_local) {
    // The launcher's address may change while the job runs.
    (needs_tunnel ? ticket.endpoint : ticket.tunnel_endpoint) = tunnels_.open(
        setup.id, controller_.ticket_for(place, "127.0.0.1").endpoint, setup.tunnel_port);
  }
  if (members_.size() > 1) ticket.network_interface = setup.network_choice.interface.name;
  ticket.connect_timeout_ms = to_milliseconds(context_.plan.host_timeout.value);
  link::Start start = start_message(members_, place, context_.plan, roster_, context_.job_id);
  start.variables["PLATOON_JOB_DIR"] = context_.log_folder.path();
  framework.add_to(start, place);
  start.stream_window = output_.window();
  // Platoon's library would take the workers of one launcher for the whole job.
  if (!roster_.part.is_partial()) start.ticket = wire::encode(ticket);
  start.tunnel_endpoint = ticket.tunnel_endpoint;
  context_.hosts.send(setup.id, start);
}

void Attempt::start_user_controller(const Roster::Process& process) {
  const ProcessId id = process.id;
  controller::Ticket ticket = controller_.ticket_for(controller::kUserController, "");
  ticket.connect_timeout_ms = to_milliseconds(context_.plan.host_timeout.value);
  context_.hosts.send(
      process.host,
      link::Start{
          .workers = {{number_of(id), {}, WorkerOutput::output_of(id), WorkerOutput::error_of(id)}},
          .variables = {{"PLATOON_JOB_ID", context_.job_id},
                        {"PLATOON_JOB_DIR", context_.log_folder.path()},
                        {"TORCHELASTIC_RESTART_COUNT", std::to_string(roster_.attempt)}},
          .world_size = roster_.world_size(),
          .stream_window = output_.window(),
          .ticket = wire::encode(ticket)});
}

void Attempt::receive(HostId host, const link::WorkerStarted& started) {
  Roster::Process& process = process_of(host, started.rank);
  process.pid = started.pid;
  context_.record.log_start(roster_, process);
  ++started_;
  if (has_started()) context_.record.save(roster_, nullptr);
}

void Attempt::receive(HostId host, const link::WorkerEnded& ended) {
  Roster::Process& process = process_of(host, ended.rank);
  if (process.status) throw wire::Malformed("its agent said twice that a worker had ended");
  process.status = ended.status;
  process.ended_in = ended.context;
  process.ended_at = Clock::now();
  recorded_errors_.add(process.id, ended.recorded, Clock::now());
  context_.record.log_end(roster_, process);
  const int signal_sent = ended.context.signal_sent;
  if (process.role == Role::controller) {
    user_controller_ended(ended.status, signal_sent);
    return controller_.user_controller_ended();
  }
  if (ended.status.succeeded()) mpi_.rank_succeeded(ended.rank);
  // A rank that MpiWorld has already failed must not fail again by its exit status.
  const ExitStatus status = mpi_.has_failed(ended.rank) ? ExitStatus{} : ended.status;
  // Tell the JobMachine first, so that ranks which wait for this one learn of a failure and not
  // just of its end.
  context_.decide(
      event::ProcessEnded{host, process.id, status, signal_sent, ended.context.out_of_memory});
  controller_.rank_ended(ended.rank, ended.status.succeeded());
  announce_end(ended.rank);
}

void Attempt::announce_end(int rank) {
  unannounced_.ranks.push_back(rank);
  if (announce_timer_.pending()) return;
  announce_timer_.start(kEndedRanksDelay, [this] {
    const link::RanksEnded ended = std::exchange(unannounced_, {});
    for (const HostId host : roster_.hosts_in_use()) context_.hosts.send(host, ended);
  });
}

// A controller that reports its failure counts as ended at once, since its exit may wait for a
// child process that still sends batches.
void Attempt::user_controller_ended(ExitStatus status, int signal_sent) {
  const Roster::Process* process = roster_.controller();
  if (process == nullptr || std::exchange(user_controller_has_ended_, true)) return;
  context_.decide(event::ProcessEnded{process->host, process->id, status, signal_sent,
                                      process->ended_in.out_of_memory});
}

void Attempt::receive(HostId host, const link::StreamData& data) {
  output_.receive(host, data);
  if (progress_.take(data.stream, data.bytes)) context_.decide(event::Progressed{});
}

void Attempt::check_output_progress() {
  // Workers that wait for a slow reader are not stalled.
  if (progress_.take_unfinished() || output_.holds_back()) context_.decide(event::Progressed{});
}

void Attempt::receive(HostId host, const link::Progress& progress) {
  for (const auto& [rank, count] : progress.operations) process_of(host, rank).operations = count;
  context_.decide(event::Progressed{});
}

bool Attempt::has_timeout() const {
  return std::ranges::any_of(roster_.processes, [this](const Roster::Process& process) {
    const std::optional<Symptom> symptom = symptom_of(process.id);
    return symptom && symptom->timed_out;
  });
}

JobStacks Attempt::stacks_at_end() const {
  if (!final_stacks_) return {};
  return final_stacks_->with_errors(roster_, [this](ProcessId id) { return final_output_of(id); });
}

std::string Attempt::diagnosis() const {
  return launcher::diagnose(stacks_at_end(), Tense::present).text;
}

Diagnosis Attempt::conclude_diagnosis() {
  const JobStacks job = stacks_at_end();
  for (const auto& [rank, stacks] : job.ranks) {
    const Position& position = stacks.position;
    if (position.place().empty()) continue;
    roster_.processes[roster_.worker(rank).id].place =
        fmt::format("{}in {}{}{}", position.waits() ? "waiting " : "", position.place(),
                    position.condition.empty() ? "" : ", ", position.condition);
  }
  Diagnosis diagnosis = launcher::diagnose(job, Tense::past);
  if (!job.ranks.empty())
    stacks_file_ = save_stacks(context_.log_folder, roster_.attempt, job, diagnosis);
  return diagnosis;
}

void Attempt::diagnose() {
  for (const HostId host : roster_.hosts_in_use()) {
    inspections_.push_back(context_.hosts.ask(host, link::Inspect{}, kNoDeadline,
                                              [this, host](const Result<link::Inspection>& result) {
                                                take_inspection(host, result.reply);
                                              }));
  }
  final_stacks_.emplace(context_.monitoring.stacks,
                        monitor_ ? monitor_->latest_stacks() : std::nullopt,
                        [this] { context_.decide(event::Diagnosed{}); });
  end_monitoring();
}

void Attempt::take_inspection(HostId host, const link::Inspection& inspection) {
  for (const auto& task : inspection.processes) process_of(host, task.rank).tree.clear();
  for (const auto& task : inspection.processes) process_of(host, task.rank).tree.push_back(task);
}

FinalOutput Attempt::final_output_of(ProcessId id) const {
  return recorded_errors_.amend(id, output_.final_output(id));
}

std::optional<Symptom> Attempt::symptom_of(ProcessId id) const {
  return final_output_of(id).symptom;
}

Explanation Attempt::explain(const std::vector<Failure>& failures) const {
  Explanation explanation =
      launcher::explain(failures, roster_, [this](ProcessId id) { return final_output_of(id); });
  if (!stacks_file_.empty()) explanation.others.push_back("stacks: " + stacks_file_);
  return explanation;
}

Roster::Process& Attempt::process_of(HostId host, int number) {
  return roster_.processes[roster_.process_on(host, number)];
}

}  // namespace platoon::launcher
