#include "launcher/job/logs/job_record.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>

#include "config/json.hpp"
#include "launcher/installation.hpp"

namespace platoon::launcher {
namespace {

using config::Json;
using config::to_text;

// Disk space to reserve for the outcome and its report.
constexpr std::size_t kOutcomeBytes = 64 << 10;

JobStatus::Exit exit_of(ExitStatus status) {
  if (status.signal != 0) return {.signal = signal_name(status.signal)};
  return {.code = status.code};
}

JobStatus::Process status_of(const Roster::Process& process) {
  JobStatus::Process status{.rank = process.rank(),
                            .device = process.device,
                            .output_log = process.log + ".out",
                            .error_log = process.log + ".err",
                            .collectives = process.operations};
  if (const std::optional<link::Gpu>& gpu = process.gpu) {
    status.gpu = {.name = gpu->name, .uuid = gpu->uuid, .bus = gpu->bus};
    if (gpu->memory_mib != 0) status.gpu->memory_mib = gpu->memory_mib;
  }
  if (!process.cpus.empty()) status.cpus = process.cpus;
  if (process.pid != 0) status.pid = process.pid;
  if (process.status) status.exit = exit_of(*process.status);
  for (const link::ProcessState& task : process.tree) {
    status.tree.push_back({task.pid, task.name, std::string(1, task.state), task.waits_in});
  }
  return status;
}

JobStatus::Host status_of(const Roster::Host& host, const Roster& roster) {
  JobStatus::Host status{roster.names[host.id], host.connection, host.address, host.interface};
  for (int rank = host.first_rank; rank < host.first_rank + host.workers; ++rank) {
    status.workers.push_back(status_of(roster.worker(rank)));
  }
  return status;
}

JobStatus::Failure status_of(const Failure& failure, const Roster& roster) {
  using enum Problem::Code;
  JobStatus::Failure status{.kind = "host", .message = describe(failure, roster)};
  if (failure.host) status.host = roster.names[*failure.host];
  if (failure.is_hang()) status.kind = "stall";
  if (failure.awaited) {
    const Roster::Process& awaited = roster.processes[*failure.awaited];
    status.host = roster.names[awaited.host];
    status.rank = awaited.rank();
    status.device = awaited.device;
  }
  if (failure.is(time_limit)) status.kind = "time_limit";
  if (failure.is(launcher_paused) || failure.is(launcher_failed)) status.kind = "launcher";
  if (!failure.process) return status;
  const Roster::Process& process = roster.processes[*failure.process];
  status.kind = name_of(process.role);
  status.rank = process.rank();
  status.device = process.device;
  status.exit = exit_of(failure.status);
  return status;
}

JobStatus::Code code_of(const JobCode& code) {
  JobStatus::Code status;
  if (code.git) status = {code.git->commit, code.git->is_dirty};
  if (code.snapshot) status.snapshot = code.snapshot->digest;
  return status;
}

const char* state_of(const Roster& roster, const Outcome* outcome) {
  if (outcome == nullptr) return roster.processes.empty() ? "starting" : "running";
  if (!outcome->failures.empty() || !outcome->obstacles.empty()) return "failed";
  return outcome->signal != 0 ? "stopped" : "succeeded";
}

// A job that could not record its outcome would be shown as lost.
void reserve_space(Fd& file, LogFolder& folder, std::size_t bytes) {
  if (!file) {
    const std::string path = folder.path() + "/.reserve";
    file = Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    ::unlink(path.c_str());
  }
  ::posix_fallocate(file.get(), 0, static_cast<off_t>(bytes));
}

}  // namespace

JobStatus blank_status(const JobSpec& job) {
  const config::Plan& plan = job.plan;
  return {.format_version = kFormatVersion,
          .platoon_version = version(),
          .id = job.id,
          .name = job.name(),
          .launcher_host = this_host_name(),
          .experiment = plan.command.experiment,
          .program = plan.command.program,
          .arguments = plan.command.arguments,
          .workdir = plan.workdir.value,
          .input_rank = plan.input_rank.value,
          .shown_ranks = plan.show.value.describe(),
          .options = plan.options,
          .code = code_of(job.code),
          .queued_at = job.queued_at,
          .after = job.after,
          .rerun_of = job.rerun_of,
          .slurm_job = job.slurm_job,
          .run = job.run,
          .part = plan.part().is_partial() ? std::optional(plan.part()) : std::nullopt};
}

std::string event_line(const char* name, const std::vector<EventField>& fields) {
  Json json;
  json["format_version"] = kFormatVersion;
  json["time"] = utc_now();
  json["event"] = name;
  for (const EventField& field : fields) {
    std::visit([&](const auto& value) { json[field.first] = value; }, field.second);
  }
  return to_text(json, -1);
}

JobRecord::JobRecord(Console& console, std::shared_ptr<LogWriter> writer, const JobSpec& job)
    : writer_(std::move(writer)),
      job_(job),
      started_at_(utc_now()),
      code_(code_of(job.code)),
      reserve_(writer_->make_files<Fd>()) {
  writer_->run([](LogFolder& folder) { folder.open_log(kEventsFile); });
  writer_->send_messages_to([&console](const std::string& message) { console.say(message); });
  log_event("job_started", {{"id", job_.id}});
  // The callback outlives this record, so that a fatal error of the job process is logged too.
  console.copy_messages_to([logs = writer_](const std::string& messages) {
    logs->append(kLauncherLogFile, messages, OutputLog::GapMark::message);
    logs->settle();
  });
}

void JobRecord::log_event(const char* name, const std::vector<Field>& fields) {
  writer_->append(kEventsFile, event_line(name, fields), OutputLog::GapMark::line_break);
}

void JobRecord::log_start(const Roster& roster, const Roster::Process& process) {
  log_process_event(
      roster, process, "started",
      {{"pid", process.pid}, {"stdout", process.log + ".out"}, {"stderr", process.log + ".err"}});
}

void JobRecord::log_end(const Roster& roster, const Roster::Process& process) {
  const JobStatus::Exit exit = exit_of(*process.status);
  log_process_event(roster, process, "ended",
                    {exit.code ? Field{"exit_code", *exit.code} : Field{"signal", exit.signal}});
}

void JobRecord::log_process_event(const Roster& roster, const Roster::Process& process,
                                  const std::string& what, std::vector<Field> fields) {
  if (const std::optional<int> rank = process.rank()) {
    fields.insert(fields.begin(), {{"host", roster.names[process.host]}, {"rank", *rank}});
  }
  fields.insert(fields.begin(), {"attempt", roster.attempt});
  log_event(fmt::format("{}_{}", name_of(process.role), what).c_str(), fields);
}

void JobRecord::note_failure(const Roster& roster, const std::vector<Failure>& failures,
                             const Explanation& explanation) {
  JobStatus::FailedAttempt attempt{roster.attempt, utc_now()};
  for (const Roster::Host& host : roster.hosts) attempt.hosts.push_back(roster.names[host.id]);
  for (const Failure& failure : failures) attempt.failures.push_back(status_of(failure, roster));
  JobStatus::Failure& cause = attempt.failures.front();
  if (explanation.is_elsewhere) cause = {.kind = "elsewhere", .message = explanation.cause};
  cause.is_cause = true;
  cause.last_lines = explanation.last_lines;
  cause.hints = explanation.hints;
  cause.others = explanation.others;
  cause.log = explanation.log;
  history_.add(std::move(attempt));
  log_event("failure", {{"attempt", roster.attempt}, {"message", explanation.cause}});
}

JobStatus JobRecord::status(const Roster& roster, const Outcome* outcome) const {
  JobStatus status = blank_status(job_);
  status.state = state_of(roster, outcome);
  status.started_at = started_at_;
  status.code = code_;
  status.launcher_pid = ::getpid();
  status.attempt = roster.attempt;
  status.failed_attempts = history_.attempts();
  for (const Roster::Host& host : roster.hosts) status.hosts.push_back(status_of(host, roster));
  if (roster.controller() != nullptr) status.controller = status_of(*roster.controller());
  if (outcome == nullptr) return status;
  status.outcome = {utc_now(), exit_of({.code = outcome->exit_code, .signal = outcome->signal})};
  // If the latest attempt has failed, `note_failure` has had its failures.
  if (!outcome->failures.empty()) status.outcome->failures = history_.attempts().back().failures;
  for (const Failure& obstacle : outcome->obstacles) {
    status.outcome->failures.push_back(status_of(obstacle, roster));
  }
  return status;
}

void JobRecord::save(const Roster& roster, const Outcome* outcome) {
  std::string record = to_json(status(roster, outcome));
  LogWriter::Task reserve;
  if (outcome == nullptr && !roster.processes.empty()) {
    reserve = [file = reserve_.get(), bytes = record.size() + kOutcomeBytes](LogFolder& folder) {
      reserve_space(*file, folder, bytes);
    };
  }
  writer_->save_record(std::move(record), std::move(reserve));
  writer_->settle();
}

void JobRecord::make_room() {
  writer_->post([file = reserve_.get()](LogFolder&) { file->close(); });
}

}  // namespace platoon::launcher
