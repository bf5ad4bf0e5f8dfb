// Sets the job up, runs its loop, and records how it ended.

#include "launcher/job/driver/job_driver.hpp"

#include <algorithm>

#include "launcher/job/report/report.hpp"

namespace platoon::launcher {

JobMachine::Policy JobDriver::policy_of(const Connector& connector, bool has_controller) {
  const config::Plan& plan = connector.plan;
  return {.sizes = {static_cast<int>(plan.hosts.size()), plan.spares.value, plan.min_hosts.value,
                    has_controller},
          .host_timeout = connector.host_timeout,
          .heartbeat = connector.heartbeat,
          .stall_timeout = std::chrono::milliseconds(to_milliseconds(plan.stall_timeout.value)),
          .max_restarts = plan.max_restarts.value,
          .fetches_results = !plan.fetch.value.empty()};
}

// The user's controller gets an agent of its own, so that it is supervised as a worker is.
std::vector<config::Host> JobDriver::hosts_of(const config::Plan& plan, bool has_controller) {
  std::vector<config::Host> hosts = plan.hosts;
  if (has_controller) hosts.push_back(user_controller_host(plan));
  return hosts;
}

JobDriver::JobDriver(EventLoop& loop, Children& children, Console& console, const JobSpec& spec,
                     Connector::Carrier carrier, std::optional<Handover> handover)
    : loop_(loop),
      console_(console),
      spec_(spec),
      handover_(std::move(handover)),
      connector_(loop, children, console, plan_) {
  connector_.carrier = std::move(carrier);
  for (const HostId host : hosts_.ids()) {
    roster_.names.push_back(hosts_.name(host));
    setups_.push_back(blank_setup(host));
  }
  renew_roster();
  record_.save(roster_, nullptr);
  if (!handover_) control_.announce();
  console_.listen(
      {.on_signal = [this](const Signalled& signalled) { interrupt(signalled); },
       .on_caught_up =
           [this] {
             if (attempt_) attempt_->output().console_caught_up();
           },
       .on_input = [this](std::string bytes) { control_.take_front_end_input(std::move(bytes)); }});
}

JobEnd JobDriver::run() {
  loop_.run();
  is_over_ = true;
  if (auto obstacles = obstacles_to_return(); !obstacles.empty()) {
    return {.obstacles = std::move(obstacles)};
  }
  if (machine_.outcome().attempt < 0) renew_roster();
  record_.make_room();
  end_attempt();
  for (const HostId host : hosts_.ids()) late_output_.give_up(host);
  Outcome outcome = machine_.outcome();
  outcome.stop_reason = stop_requests_.reason();
  const std::string report = final_report(outcome, roster_, explanation_, log_folder_->path());
  if (!report.empty()) console_.say(report);
  record_.code().folder = copies_.folder();
  if (outcome.attempt >= 0) code_report_.name_written_files(copies_, console_, *log_folder_);
  console_.note_stop(outcome.signal);
  // Whoever follows the logs stops reading once the record has an outcome.
  record_.log_event("job_ended", {});
  record_.save(roster_, &outcome);
  log_folder_->drain_unless_blocked();
  has_ended_ = true;
  if (!spec_.run) {
    notices_.job_ended(outcome);
    control_.note_folder(log_folder_->path());
  }
  await_disk();
  control_.close(outcome.exit_code == kSuccess && outcome.signal == 0);
  return {outcome.exit_code};
}

std::map<HostId, Problem> JobDriver::obstacles_to_return() const {
  const Outcome& outcome = machine_.outcome();
  if (!handover_ || outcome.attempt >= 0 || outcome.signal != 0) return {};
  const QueuedStart& start = handover_->start;
  std::map<HostId, Problem> obstacles;
  for (const Failure& failure : outcome.obstacles) {
    if (!failure.host || failure.host == controller_host_) return {};
    if (!(is_lasting(failure.problem) ? start.returns_on_lack : start.returns_on_fault)) return {};
    obstacles[*failure.host] = failure.problem;
  }
  return obstacles;
}

void JobDriver::await_disk() {
  // Nobody waits for a detached job, unless a queue does for its GPUs.
  const std::chrono::milliseconds least =
      std::chrono::minutes(plan_.detach.value && !handover_ ? 10 : 0);
  if (log_folder_->drain(std::max(least, connector_.host_timeout))) return;
  console_.say(log_folder_->describe_unwritten());
  console_.may_be_stuck = true;
}

HostSetup JobDriver::blank_setup(HostId host) const {
  return {host, hosts_[host].host(), host == controller_host_ ? Role::controller : Role::worker};
}

void JobDriver::renew_roster() {
  roster_ = {.attempt = std::max(0, machine_.outcome().attempt), .names = roster_.names};
  roster_.input_rank = plan_.input_rank.value;
  roster_.part = plan_.part();
  for (const HostId host : machine_.members())
    roster_.hosts.push_back({host, hosts_[host].connection()});
}

watch::Snapshot JobDriver::snapshot() {
  // Whoever asks may be about to read the logs.
  if (attempt_) attempt_->output().flush_logs();
  log_folder_->settle();
  watch::Snapshot snapshot{
      .folder = log_folder_->path(),
      .record = to_json(record_.status(roster_, has_ended_ ? &machine_.outcome() : nullptr))};
  if (machine_.is_stopping() && !has_ended_) snapshot.activity = "stopping";
  if (machine_.is_restarting()) snapshot.activity = "restarting";
  return snapshot;
}

void JobDriver::fail(const Problem& problem, std::optional<HostId> host) {
  decide(event::Failed{{problem, host}});
}

// An event that arises from an action waits until the actions before it are done.
void JobDriver::decide(const Event& event) {
  if (is_over_) return;
  events_.push_back(event);
  if (events_.size() > 1) return;
  for (; !events_.empty(); events_.pop_front()) {
    for (const Action& action : machine_.handle(events_.front(), Clock::now())) act(action);
  }
}

}  // namespace platoon::launcher
