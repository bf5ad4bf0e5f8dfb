#include "launcher/watch/job_status.hpp"

#include <concepts>
#include <cstring>
#include <filesystem>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/context.hpp"
#include "config/json.hpp"

namespace platoon::launcher {
namespace {

using config::Json;

constexpr std::size_t kMaxRecordBytes = std::size_t{256} << 20;

// Copies fields to or from one JSON object, so that a single list of fields serves both ways.
class JsonFields {
 public:
  JsonFields(Json& object, bool is_reading) : object_(object), is_reading_(is_reading) {}

  template <class T>
  void operator()(const char* name, T& value) {
    if (is_reading_ && !object_.contains(name)) return;
    Json& json = object_[name];
    copy(json, value);
    if constexpr (std::same_as<T, std::string>) {
      if (value.empty()) json = nullptr;
    }
  }

  // For a field that is left out rather than null: whether it is there.
  bool has(const char* name, bool is_to_be_written) const {
    return is_reading_ ? object_.contains(name) : is_to_be_written;
  }

 private:
  // Each returns false if the JSON that was read has the wrong type.
  template <class T>
  bool copy(Json& json, T& value) const {
    if constexpr (std::integral<T> || std::same_as<T, std::string>) {
      if (!is_reading_) json = value;
      const bool fits = std::same_as<T, bool> ? json.is_boolean()
                        : std::integral<T>    ? json.is_number_integer()
                                              : json.is_string();
      if (!fits) return false;
      if (is_reading_) json.get_to(value);
    } else {
      if (is_reading_ && !json.is_object()) return false;
      JsonFields fields(json, is_reading_);
      map_fields(fields, value);
    }
    return true;
  }

  template <class T>
  bool copy(Json& json, std::optional<T>& value) const {
    if (is_reading_) value = T{};
    if (value && !copy(json, *value)) value.reset();
    return true;
  }

  template <class T>
  bool copy(Json& json, std::vector<T>& values) const {
    if (!is_reading_) json = Json::array();
    if (!json.is_array()) return false;
    if (is_reading_) values.resize(json.size());
    for (std::size_t i = 0; i < values.size(); ++i) copy(json[i], values[i]);
    return true;
  }

  template <class T>
  bool copy(Json& json, std::map<std::string, T>& values) const {
    if (!is_reading_) json = Json::object();
    if (!json.is_object()) return false;
    for (const auto& item : json.items()) values.try_emplace(item.key());
    for (auto& [name, value] : values) copy(json[name], value);
    return true;
  }

  Json& object_;
  bool is_reading_;
};

void map_fields(JsonFields& field, JobStatus::Exit& exit) {
  field("exit_code", exit.code);
  field("signal", exit.signal);
}

void map_fields(JsonFields& field, JobStatus::Gpu& gpu) {
  field("name", gpu.name);
  field("uuid", gpu.uuid);
  field("memory_mib", gpu.memory_mib);
  field("bus", gpu.bus);
}

void map_fields(JsonFields& field, JobStatus::Task& task) {
  field("pid", task.pid);
  field("name", task.name);
  field("state", task.state);
  field("waits_in", task.waits_in);
}

void map_fields(JsonFields& field, JobStatus::Process& process) {
  field("rank", process.rank);
  field("device", process.device);
  field("gpu", process.gpu);
  field("cpus", process.cpus);
  field("pid", process.pid);
  field("stdout", process.output_log);
  field("stderr", process.error_log);
  map_fields(field, process.exit);
  field("collectives", process.collectives);
  if (field.has("processes", !process.tree.empty())) field("processes", process.tree);
}

void map_fields(JsonFields& field, JobStatus::Host& host) {
  field("name", host.name);
  field("connection", host.connection);
  field("address", host.address);
  field("interface", host.interface);
  field("workers", host.workers);
}

void map_fields(JsonFields& field, JobStatus::Failure& failure) {
  field("kind", failure.kind);
  field("host", failure.host);
  field("rank", failure.rank);
  field("device", failure.device);
  map_fields(field, failure.exit);
  field("message", failure.message);
  failure.is_cause = field.has("last_lines", failure.is_cause);
  if (!failure.is_cause) return;
  field("last_lines", failure.last_lines);
  field("hints", failure.hints);
  field("others", failure.others);
  field("log", failure.log);
}

void map_fields(JsonFields& field, JobStatus::FailedAttempt& attempt) {
  field("attempt", attempt.attempt);
  field("ended_at", attempt.ended_at);
  field("hosts", attempt.hosts);
  field("failures", attempt.failures);
}

void map_fields(JsonFields& field, JobStatus::Outcome& outcome) {
  field("ended_at", outcome.ended_at);
  map_fields(field, outcome.exit);
  field("failures", outcome.failures);
}

void map_fields(JsonFields& field, JobStatus::Code& code) {
  field("commit", code.commit);
  field("dirty", code.is_dirty);
  field("snapshot", code.snapshot);
  field("folder", code.folder);
}

void map_fields(JsonFields& field, JobStatus::Sweep& sweep) {
  field("names", sweep.names);
  field("runs", sweep.runs);
}

void map_fields(JsonFields& field, JobStatus::Run& run) {
  field("sweep", run.sweep);
  field("number", run.number);
  field("values", run.values);
}

void map_fields(JsonFields& field, config::WorldPart& part) {
  field("node_rank", part.node_rank);
  field("nodes", part.nodes);
}

void map_fields(JsonFields& field, JobStatus& job) {
  field("format_version", job.format_version);
  field("platoon_version", job.platoon_version);
  field("id", job.id);
  field("name", job.name);
  field("state", job.state);
  field("started_at", job.started_at);
  field("launcher_host", job.launcher_host);
  field("launcher_pid", job.launcher_pid);
  field("experiment", job.experiment);
  field("program", job.program);
  field("arguments", job.arguments);
  field("workdir", job.workdir);
  field("stdin_rank", job.input_rank);
  field("show", job.shown_ranks);
  field("attempt", job.attempt);
  field("hosts", job.hosts);
  field("controller", job.controller);
  field("failed_attempts", job.failed_attempts);
  field("outcome", job.outcome);
  field("options", job.options);
  field("code", job.code);
  field("queued_at", job.queued_at);
  field("waits_for", job.waits_for);
  field("after", job.after);
  field("rerun_of", job.rerun_of);
  field("slurm_job", job.slurm_job);
  field("sweep", job.sweep);
  field("run", job.run);
  field("part", job.part);
}

void map_fields(JsonFields& field, RunStatus& run) {
  field("format_version", run.format_version);
  field("number", run.number);
  field("name", run.name);
  field("values", run.values);
  field("state", run.state);
  if (!field.has("started_at", !run.started_at.empty())) return;
  field("started_at", run.started_at);
  field("hosts", run.hosts);
  field("ended_at", run.ended_at);
  map_fields(field, run.exit);
  field("kind", run.kind);
  field("cause", run.cause);
  field("last_line", run.last_line);
}

void map_fields(JsonFields& field, StartEvent& start) {
  field("event", start.event);
  field("attempt", start.attempt);
  field("rank", start.rank);
  field("host", start.host);
  field("stdout", start.output);
  field("stderr", start.error);
}

template <class T>
T parse_fields(std::string_view text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  JsonFields fields(json, /*is_reading=*/true);
  T value;
  map_fields(fields, value);
  return value;
}

std::string print_fields(auto& value, int indent) {
  Json json;
  JsonFields fields(json, /*is_reading=*/false);
  map_fields(fields, value);
  return config::to_text(json, indent);
}

}  // namespace

// Reading a pipe would block, and with it the list of all other jobs.
std::string read_record_file(const std::string& folder, const std::string& name) {
  const std::string path = folder + "/" + name;
  std::error_code missing;
  if (folder.empty() || !std::filesystem::is_regular_file(path, missing)) return "";
  return read_file_or_empty(path, kMaxRecordBytes);
}

std::vector<std::string> JobStatus::command() const {
  if (program.empty() && experiment.empty()) return {};
  std::vector<std::string> words{program.empty() ? experiment : program};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

int JobStatus::world_size() const {
  std::size_t size = 0;
  for (const Host& host : hosts) size += host.workers.size();
  return static_cast<int>(size);
}

std::vector<int> JobStatus::ranks() const {
  std::vector<int> all;
  for (const Host& host : hosts) {
    for (const Process& worker : host.workers) all.push_back(worker.rank.value_or(0));
  }
  return all;
}

std::vector<std::string> JobStatus::host_names() const {
  std::vector<std::string> names;
  for (const Host& host : hosts) names.push_back(host.name);
  return names;
}

JobStatus::Failure JobStatus::cause() const {
  if (outcome && !outcome->failures.empty()) return outcome->failures.front();
  if (failed_attempts.empty() || failed_attempts.back().failures.empty()) return {};
  return failed_attempts.back().failures.front();
}

std::string to_json(JobStatus status) { return print_fields(status, 2); }
std::string to_json_line(RunStatus status) { return print_fields(status, -1); }

std::optional<JobStatus> job_status_from_json(std::string_view text) {
  auto status = parse_fields<JobStatus>(text);
  if (!status.format_version || status.id.empty()) return std::nullopt;
  return status;
}

std::optional<JobStatus> recorded_in(const std::string& folder) {
  return job_status_from_json(read_record_file(folder, kRecordFile));
}

std::optional<RunStatus> run_status_of(std::string_view line) {
  auto run = parse_fields<RunStatus>(line);
  if (run.number <= 0) return std::nullopt;
  return run;
}

std::map<int, RunStatus> runs_recorded_in(const std::string& folder, std::string_view text) {
  const std::string file = read_record_file(folder, kRunsFile);
  std::map<int, RunStatus> runs;
  for (std::string_view rest = file; !rest.empty();) {
    const std::string_view line = config::take_line(rest);
    if (::memmem(line.data(), line.size(), text.data(), text.size()) == nullptr) continue;
    if (std::optional<RunStatus> run = run_status_of(line)) runs[run->number] = std::move(*run);
  }
  return runs;
}

std::optional<StartEvent> start_event_of(std::string_view line) {
  auto start = parse_fields<StartEvent>(line);
  if (start.event != "worker_started" && start.event != "controller_started") return std::nullopt;
  return start;
}

}  // namespace platoon::launcher
