#include "launcher/job/attempt.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"

namespace platoon::launcher {
namespace {

// Ranks that end together are announced together, or the messages would be hosts times ranks.
constexpr std::chrono::milliseconds kEndedRanksDelay{10};

Roster& filled(Roster& roster, std::vector<HostSetup>& members) {
  fill_roster(roster, members);
  return roster;
}

}  // namespace

Attempt::Attempt(const Context& context, Roster& roster, std::vector<HostSetup> members)
    : context_(context),
      members_(std::move(members)),
      roster_(filled(roster, members_)),
      output_(context.loop, context.console, context.plan, roster_, context.log_folder,
              context.send),
      controller_(controller_options()),
      announce_timer_(context.loop) {
  for (const std::string& warning : device_warnings(members_)) {
    if (roster_.attempt == 0) context_.console.say("warning: " + warning);
  }
  const FrameworkSetup framework(context_.plan, members_, roster_);
  if (roster_.attempt == 0 && !framework.notice().empty())
    context_.console.inform(framework.notice());
  if (framework.is_mpi()) mpi_.expect_every_rank();
  const std::size_t hosts = roster_.hosts.size();
  if (roster_.attempt == 0 &&
      context_.plan.show.value.misses(static_cast<int>(roster_.workers.size()))) {
    context_.console.say(fmt::format("warning: {}: --show {} names none of the job's ranks",
                                     context_.plan.show.source,
                                     context_.plan.show.value.describe()));
  }
  context_.console.inform(fmt::format(
      "starting {} on {}; logs in {}{}", count_of(roster_.workers.size(), "worker"),
      hosts == 1 ? roster_.hosts.front().name : count_of(hosts, "host"), context_.log_folder,
      roster_.attempt == 0 ? "" : fmt::format("/attempt_{}", roster_.attempt)));
  if (roster_.controller) start_user_controller();
  for (int host = 0; host < std::ssize(members_); ++host) start_workers(host, framework);
  members_.clear();
}

controller::Server::Options Attempt::controller_options() {
  controller::Server::Options options{.job_id = context_.job_id, .attempt = roster_.attempt};
  for (int host = 0; host < std::ssize(members_); ++host) {
    options.hosts.push_back({roster_.hosts[host].name, roster_.hosts[host].workers});
    options.listens_on_tcp |= !members_[host].config.is_local;
  }
  options.on_fault = [&context = context_, alive = std::weak_ptr(alive_)](const std::string& why) {
    context.loop.post([&context, alive, why] {
      if (alive.expired()) return;
      context.decide(event::Failed{{Failure::Kind::launcher, -1, "the controller failed: " + why}});
    });
  };
  options.tcp_port = members_.front().controller_port;
  options.has_user_controller = roster_.controller.has_value();
  for (const Roster::Worker& worker : roster_.workers) options.devices.push_back(worker.device);
  options.on_user_failure = [this, &loop = context_.loop, alive = std::weak_ptr(alive_)] {
    loop.post([this, alive] {
      if (!alive.expired()) user_controller_ended({.code = 1}, 0);
    });
  };
  return options;
}

MpiWorld::Handlers Attempt::mpi_handlers() const {
  return {context_.send,
          [this](const Failure& failure) {
            context_.decide(
                event::RankFailed{failure, roster_.workers[failure.rank].ended_in.signal_sent});
          },
          [this](const std::string& text) {
            if (roster_.attempt == 0) context_.console.say("warning: " + text);
          }};
}

// `host` is a place in the roster.
void Attempt::start_workers(int host, const FrameworkSetup& framework) {
  const HostSetup& setup = members_[host];
  const bool needs_tunnel = !setup.config.is_local && setup.meeting.launcher_address.empty();
  controller::Ticket ticket =
      controller_.ticket_for(host, needs_tunnel ? "127.0.0.1" : setup.meeting.launcher_address);
  if (needs_tunnel) {
    ticket.endpoint = tunnels_.open(roster_.hosts[host].id, ticket.endpoint, setup.tunnel_port);
  }
  if (members_.size() > 1) ticket.network_interface = roster_.hosts[host].interface;
  ticket.connect_timeout_ms = to_milliseconds(context_.plan.host_timeout.value);
  link::Start start = start_message(members_, host, context_.plan, roster_, context_.job_id);
  framework.add_to(start, host);
  start.stream_window = output_.window();
  start.ticket = wire::encode(ticket);
  context_.send(roster_.hosts[host].id, start);
}

void Attempt::start_user_controller() {
  const int world_size = static_cast<int>(roster_.workers.size());
  const int rank = world_size;
  controller::Ticket ticket = controller_.ticket_for(controller::kUserController, "");
  ticket.connect_timeout_ms = to_milliseconds(context_.plan.host_timeout.value);
  context_.send(
      roster_.controller_host.id,
      link::Start{
          .workers = {{rank, {}, WorkerOutput::output_of(rank), WorkerOutput::error_of(rank)}},
          .variables = {{"PLATOON_JOB_ID", context_.job_id},
                        {"TORCHELASTIC_RESTART_COUNT", std::to_string(roster_.attempt)}},
          .world_size = world_size,
          .stream_window = output_.window(),
          .ticket = wire::encode(ticket)});
}

void Attempt::receive(int host, const link::WorkerStarted& started) {
  process_of(host, started.rank).pid = started.pid;
  context_.record.log_start(roster_, started.rank);
  ++started_;
  if (has_started()) context_.record.save(roster_, nullptr);
}

void Attempt::receive(int host, const link::WorkerEnded& ended) {
  Roster::Worker& process = process_of(host, ended.rank);
  if (process.status) throw wire::Malformed("its agent said twice that a worker had ended");
  process.status = ended.status;
  process.ended_in = ended.circumstances;
  recorded_errors_.add(ended.rank, ended.recorded, Clock::now());
  context_.record.log_end(roster_, ended.rank, ended.status);
  if (roster_.is_controller(ended.rank)) {
    user_controller_ended(ended.status, ended.circumstances.signal_sent);
    return controller_.user_controller_ended();
  }
  const int signal_sent = ended.circumstances.signal_sent;
  if (ended.status.succeeded()) mpi_.rank_succeeded(ended.rank);
  // A rank fails only once.
  const ExitStatus status = mpi_.has_failed(ended.rank) ? ExitStatus{} : ended.status;
  // First, so that those who wait for the rank learn of a failure and not just of its end.
  context_.decide(event::ProcessEnded{host, ended.rank, status, signal_sent});
  controller_.rank_ended(ended.rank, ended.status.succeeded());
  unannounced_.ranks.push_back(ended.rank);
  if (announce_timer_.pending()) return;
  announce_timer_.start(kEndedRanksDelay, [this] { tell_all(std::exchange(unannounced_, {})); });
}

// One that gives up counts as ended at once: before it exits, it may wait for a child that sends.
void Attempt::user_controller_ended(ExitStatus status, int signal_sent) {
  if (std::exchange(user_controller_has_ended_, true)) return;
  context_.decide(event::ProcessEnded{roster_.controller_host.id, roster_.processes() - 1, status,
                                      signal_sent});
}

void Attempt::receive(int host, const link::StreamData& data) {
  output_.receive(host, data);
  context_.decide(event::Progressed{});
}

void Attempt::receive(int host, const link::Progress& progress) {
  for (const auto& [rank, count] : progress.operations) process_of(host, rank).operations = count;
  context_.decide(event::Progressed{});
}

void Attempt::receive(int host, const link::Inspection& inspection) {
  for (const auto& process : inspection.processes) process_of(host, process.rank).processes.clear();
  for (const auto& process : inspection.processes) {
    process_of(host, process.rank).processes.push_back(process);
  }
}

void Attempt::tell_all(const link::ToAgent& message) const {
  for (const Roster::Host& host : roster_.hosts) context_.send(host.id, message);
  if (roster_.controller) context_.send(roster_.controller_host.id, message);
}

Testimony Attempt::testimony_of(int rank) const {
  return recorded_errors_.amend(rank, output_.testimony(rank));
}

std::optional<Symptom> Attempt::symptom_of(int rank) const { return testimony_of(rank).symptom; }

Explanation Attempt::explain(const std::vector<Failure>& failures) const {
  return launcher::explain(failures, roster_, [this](int rank) { return testimony_of(rank); });
}

Roster::Worker& Attempt::process_of(int host, int rank) {
  if (!roster_.runs_on(rank, host)) {
    throw wire::Malformed("its agent spoke of a worker that is not its own");
  }
  return roster_.process(rank);
}

}  // namespace platoon::launcher
