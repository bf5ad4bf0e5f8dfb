// The JSON of `platoon ps --json`. Scripts rely on it, so fields are only ever added.

#include "config/json.hpp"

#include <cmath>

#include "launcher/watch/presentation.hpp"

namespace platoon::launcher::watch {
namespace {

using config::Json;
using config::or_null;
using config::text_or_null;
using config::unless_negative;

Json summary_of(const JobView& job) {
  Json json;
  json["format_version"] = 1;
  json["id"] = job.id;
  json["name"] = job.name;
  json["state"] = job.state;
  json["launcher_host"] = text_or_null(job.launcher_host);
  json["launcher_pid"] = or_null(job.launcher_pid);
  json["started_at"] = text_or_null(job.started_at);
  json["ended_at"] = text_or_null(job.ended_at());
  json["exit_code"] = or_null(job.exit().code);
  json["signal"] = text_or_null(job.exit().signal);
  json["cause"] = text_or_null(job.cause().message);
  json["attempt"] = job.attempt;
  json["hosts"] = job.host_names();
  json["world_size"] = std::int64_t{job.world_size()} * (job.part ? job.part->nodes : 1);
  json["logs"] = text_or_null(job.folder);
  json["queued_at"] = text_or_null(job.queued_at);
  json["waits_for"] = text_or_null(job.waits_for);
  json["slurm_job"] = text_or_null(job.slurm_job);
  json["command"] = job.command();
  json["code"] = {{"commit", text_or_null(job.code.commit)},
                  {"dirty", or_null(job.code.is_dirty)},
                  {"folder", text_or_null(job.code.folder)}};
  json["sweep"] = job.sweep ? Json{{"names", job.sweep->names}, {"runs", job.sweep->runs}} : Json();
  json["run"] = Json();
  if (job.run) {
    json["run"] = {
        {"sweep", job.run->sweep}, {"number", job.run->number}, {"values", job.run->values}};
  }
  return json;
}

Json describe(const RunStatus& run, const SweepView& sweep) {
  Json json;
  json["id"] = run_id(sweep.job().id, run.number);
  json["number"] = run.number;
  json["name"] = run.name;
  json["values"] = run.values;
  json["state"] = run.state;
  json["hosts"] = run.hosts;
  json["started_at"] = text_or_null(run.started_at);
  json["ended_at"] = text_or_null(run.ended_at);
  json["exit_code"] = or_null(run.exit.code);
  json["signal"] = text_or_null(run.exit.signal);
  json["cause"] = text_or_null(run.cause);
  json["last_line"] = text_or_null(run.last_line);
  json["logs"] = run.started_at.empty() ? Json() : Json(sweep.folder_of(run.number));
  return json;
}

Json describe(const ProcessView& worker) {
  const auto [use, gpu] = worker.reading.value_or(Reading{});
  const auto if_read = [&](const Json& value) { return worker.reading ? value : Json(); };
  Json json;
  json["rank"] = or_null(worker.rank);
  json["host"] = worker.host;
  json["device"] = worker.device;
  json["pid"] = or_null(worker.pid);
  json["state"] = worker.state;
  json["exit_code"] = or_null(worker.exit.code);
  json["signal"] = text_or_null(worker.exit.signal);
  json["cpu_percent"] = if_read(use.cpu_percent);
  json["memory_mib"] = if_read(use.resident_bytes >> 20);
  json["gpu_percent"] = unless_negative(gpu.busy_percent);
  json["gpu_memory_mib"] = unless_negative(gpu.used_mib);
  json["silent_seconds"] =
      worker.silence ? Json(std::round(worker.silence->count() * 10) / 10) : Json();
  json["collectives"] = if_read(use.collectives);
  json["waits_in"] = text_or_null(use.operation);
  json["wait_percent"] = if_read(use.operation_percent);
  json["straggler"] = text_or_null(worker.straggles);
  json["place"] = text_or_null(worker.profile.place);
  json["place_percent"] =
      worker.profile.place.empty() ? Json() : Json(worker.profile.place_percent);
  return json;
}

}  // namespace

std::string as_json(const std::vector<JobView>& jobs, int indent) {
  Json json = Json::array();
  for (const JobView& job : jobs) json.push_back(summary_of(job));
  return config::to_text(json, indent);
}

std::string as_json(const JobView& job, int indent) {
  Json json = summary_of(job);
  json["workers"] = Json::array();
  json["controller"] = Json();
  for (const ProcessView& worker : job.processes) {
    if (worker.rank) {
      json["workers"].push_back(describe(worker));
    } else {
      json["controller"] = describe(worker);
    }
  }
  return config::to_text(json, indent);
}

std::string as_json(const SweepView& sweep, int indent) {
  Json json = summary_of(sweep.job());
  json["sweep"]["runs"] = sweep.counts();
  json["workers"] = Json::array();
  json["controller"] = Json();
  Json& runs = json["runs"] = Json::array();
  for (const auto& [number, run] : sweep.runs()) runs.push_back(describe(run, sweep));
  return config::to_text(json, indent);
}

}  // namespace platoon::launcher::watch
