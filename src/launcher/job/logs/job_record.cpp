#include "launcher/job/logs/job_record.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ctime>

#include <fmt/core.h>

#include "config/json.hpp"
#include "launcher/installation.hpp"
#include "launcher/job/logs/log_folder.hpp"
#include "launcher/job/logs/output_log.hpp"

namespace platoon::launcher {
namespace {

using config::Json;
using config::text_or_null;
using config::to_text;

constexpr int kFormatVersion = 1;
// For an outcome and its report.
constexpr std::size_t kLastWordsBytes = 64 << 10;

std::string utc_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  std::tm parts{};
  ::gmtime_r(&now.tv_sec, &parts);
  char text[32];
  std::strftime(text, sizeof text, "%FT%T", &parts);
  return fmt::format("{}.{:06}Z", text, now.tv_nsec / 1000);
}

Json describe_gpu(const link::Gpu& gpu) {
  Json json;
  json["name"] = gpu.name;
  json["uuid"] = text_or_null(gpu.uuid);
  json["memory_mib"] = gpu.memory_mib != 0 ? Json(gpu.memory_mib) : Json();
  json["bus"] = text_or_null(gpu.bus);
  return json;
}

Json rank_or_null(const Roster& roster, int rank) {
  return rank >= 0 && !roster.is_controller(rank) ? Json(rank) : Json();
}

Json describe_process(const Roster& roster, int rank) {
  const Roster::Worker& worker = roster.process(rank);
  Json json;
  json["rank"] = rank_or_null(roster, rank);
  json["device"] = worker.device;
  json["gpu"] = worker.gpu ? describe_gpu(*worker.gpu) : Json();
  json["cpus"] = worker.cpus.empty() ? Json() : Json(worker.cpus);
  json["pid"] = worker.pid != 0 ? Json(worker.pid) : Json();
  json["stdout"] = worker.log + ".out";
  json["stderr"] = worker.log + ".err";
  const int signal = worker.status ? worker.status->signal : 0;
  json["exit_code"] = worker.status && signal == 0 ? Json(worker.status->code) : Json();
  json["signal"] = signal != 0 ? Json(signal_name(signal)) : Json();
  json["collectives"] = worker.operations;
  for (const link::ProcessState& process : worker.processes) {
    json["processes"].push_back({{"pid", process.pid},
                                 {"name", process.name},
                                 {"state", std::string(1, process.state)},
                                 {"waits_in", text_or_null(process.waits_in)}});
  }
  return json;
}

Json describe_host(const Roster& roster, const Roster::Host& host) {
  Json json;
  json["name"] = host.name;
  json["connection"] = text_or_null(host.connection);
  json["address"] = text_or_null(host.address);
  json["interface"] = text_or_null(host.interface);
  Json& workers = json["workers"] = Json::array();
  for (int rank = host.first_rank; rank < host.first_rank + host.workers; ++rank) {
    workers.push_back(describe_process(roster, rank));
  }
  return json;
}

const char* kind_of(const Failure& failure, const Roster& roster) {
  switch (failure.kind) {
    case Failure::Kind::process:
      return roster.is_controller(failure.rank) ? "controller" : "worker";
    case Failure::Kind::stall:
      return "stall";
    case Failure::Kind::lacking:
    case Failure::Kind::host:
      return "host";
    default:
      return "launcher";
  }
}

Json describe_failure(const Failure& failure, const Roster& roster) {
  const bool is_process = failure.kind == Failure::Kind::process;
  const int signal = failure.status.signal;
  Json json;
  json["kind"] = kind_of(failure, roster);
  json["host"] = failure.host >= 0 ? Json(roster.names[failure.host]) : Json();
  json["rank"] = rank_or_null(roster, failure.rank);
  json["device"] = is_process ? Json(roster.process(failure.rank).device) : Json();
  json["exit_code"] = is_process && signal == 0 ? Json(failure.status.code) : Json();
  json["signal"] = signal != 0 ? Json(signal_name(signal)) : Json();
  json["message"] = describe(failure, roster);
  return json;
}

// `failed_attempts` ends with the latest attempt, if that failed.
Json describe_outcome(const Roster& roster, const Outcome& outcome, const Json& failed_attempts) {
  Json json;
  json["ended_at"] = utc_now();
  json["exit_code"] = outcome.signal == 0 ? Json(static_cast<int>(outcome.exit_code)) : Json();
  json["signal"] = outcome.signal != 0 ? Json(signal_name(outcome.signal)) : Json();
  Json& failures = json["failures"] = Json::array();
  if (!outcome.failures.empty()) failures = failed_attempts.back()["failures"];
  for (const Failure& obstacle : outcome.obstacles) {
    failures.push_back(describe_failure(obstacle, roster));
  }
  return json;
}

const char* state_of(const Roster& roster, const Outcome* outcome) {
  if (outcome == nullptr) return roster.workers.empty() ? "starting" : "running";
  if (!outcome->failures.empty() || !outcome->obstacles.empty()) return "failed";
  return outcome->signal != 0 ? "stopped" : "succeeded";
}

}  // namespace

struct JobRecord::History {
  Json failed_attempts = Json::array();
};

JobRecord::JobRecord(Console& console, std::string folder, std::string job_id,
                     const config::Plan& plan)
    : console_(console),
      folder_(std::move(folder)),
      job_id_(std::move(job_id)),
      plan_(plan),
      started_at_(utc_now()),
      events_(create_log_file(folder_ + "/" + kEventsFile)),
      place_(::open(folder_.c_str(), O_PATH | O_CLOEXEC)),
      history_(std::make_unique<History>()) {
  log_event("job_started", {{"id", job_id_}});
  // It outlasts this record, to keep the reason if the job process gives up.
  console.keep_words([path = folder_ + "/" + kWordsFile,
                      log = std::shared_ptr<OutputLog>()](const std::string& words) mutable {
    if (!log) log = std::make_shared<OutputLog>(path);
    log->write(words);
  });
}

JobRecord::~JobRecord() = default;

void JobRecord::log_event(const char* name, const std::vector<Field>& fields) {
  Json json;
  json["format_version"] = kFormatVersion;
  json["time"] = utc_now();
  json["event"] = name;
  for (const Field& field : fields) {
    std::visit([&](const auto& value) { json[field.first] = value; }, field.second);
  }
  if (!write_all(events_.get(), to_text(json, -1))) {
    warn_once(fmt::format("cannot write to {}/{}: {}", folder_, kEventsFile, std::strerror(errno)));
  }
}

void JobRecord::log_start(const Roster& roster, int rank) {
  const Roster::Worker& process = roster.process(rank);
  log_process_event(
      roster, rank, "started",
      {{"pid", process.pid}, {"stdout", process.log + ".out"}, {"stderr", process.log + ".err"}});
}

void JobRecord::log_end(const Roster& roster, int rank, ExitStatus status) {
  log_process_event(roster, rank, "ended",
                    {status.signal != 0 ? Field{"signal", signal_name(status.signal)}
                                        : Field{"exit_code", status.code}});
}

void JobRecord::log_process_event(const Roster& roster, int rank, const std::string& what,
                                  std::vector<Field> fields) {
  const bool is_worker = !roster.is_controller(rank);
  if (is_worker)
    fields.insert(fields.begin(), {{"host", roster.host_of(rank).name}, {"rank", rank}});
  fields.insert(fields.begin(), {"attempt", roster.attempt});
  log_event(((is_worker ? "worker_" : "controller_") + what).c_str(), fields);
}

void JobRecord::note_failure(const Roster& roster, const std::vector<Failure>& failures,
                             const Explanation& explanation) {
  Json attempt;
  attempt["attempt"] = roster.attempt;
  attempt["ended_at"] = utc_now();
  for (const Roster::Host& host : roster.hosts) attempt["hosts"].push_back(host.name);
  for (const Failure& failure : failures) {
    attempt["failures"].push_back(describe_failure(failure, roster));
  }
  Json& cause = attempt["failures"].front();
  cause["last_lines"] = explanation.last_lines;
  cause["hints"] = explanation.hints;
  cause["others"] = explanation.others;
  cause["log"] = text_or_null(explanation.log);
  history_->failed_attempts.push_back(std::move(attempt));
  log_event("failure", {{"attempt", roster.attempt}, {"message", explanation.cause}});
}

std::string JobRecord::text(const Roster& roster, const Outcome* outcome) const {
  Json json;
  json["format_version"] = kFormatVersion;
  json["platoon_version"] = version();
  json["id"] = job_id_;
  json["name"] = plan_.name.value;
  json["state"] = state_of(roster, outcome);
  json["started_at"] = started_at_;
  json["launcher_host"] = this_host_name();
  json["launcher_pid"] = ::getpid();
  json["experiment"] = text_or_null(plan_.command.experiment);
  json["program"] = text_or_null(plan_.command.program);
  json["arguments"] = plan_.command.arguments;
  json["workdir"] = plan_.workdir.value;
  json["stdin_rank"] = plan_.input_rank.value ? Json(*plan_.input_rank.value) : Json();
  json["show"] = plan_.show.value.describe();
  json["attempt"] = roster.attempt;
  Json& hosts = json["hosts"] = Json::array();
  for (const Roster::Host& host : roster.hosts) hosts.push_back(describe_host(roster, host));
  const bool has_controller = roster.controller && !roster.workers.empty();
  json["controller"] = has_controller ? describe_process(roster, roster.processes() - 1) : Json();
  json["failed_attempts"] = history_->failed_attempts;
  json["outcome"] =
      outcome != nullptr ? describe_outcome(roster, *outcome, history_->failed_attempts) : Json();
  return to_text(json, 2);
}

void JobRecord::save(const Roster& roster, const Outcome* outcome) {
  const std::string fresh = std::string(kRecordFile) + ".new";
  const std::string record = text(roster, outcome);
  const int folder = place_.get();
  const Fd file(::openat(folder, fresh.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file || !write_all(file.get(), record) ||
      ::renameat(folder, fresh.c_str(), folder, kRecordFile) != 0) {
    warn_once(fmt::format("cannot write {}/{}: {}", folder_, kRecordFile, std::strerror(errno)));
    ::unlinkat(folder, fresh.c_str(), 0);
  } else if (outcome == nullptr && !roster.workers.empty()) {
    hold_back(record.size() + kLastWordsBytes);
  }
}

// Without its outcome, a job that died of a full disk would pass for lost.
void JobRecord::hold_back(std::size_t bytes) {
  constexpr const char* kName = ".reserve";
  if (!reserve_) {
    reserve_ = Fd(::openat(place_.get(), kName, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    ::unlinkat(place_.get(), kName, 0);
  }
  ::posix_fallocate(reserve_.get(), 0, static_cast<off_t>(bytes));
}

void JobRecord::warn_once(const std::string& problem) {
  if (!std::exchange(warned_, true)) console_.say("warning: " + problem);
}

}  // namespace platoon::launcher
