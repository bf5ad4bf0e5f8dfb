// The JSON of `platoon gpus --json`. Scripts rely on it, so fields are only ever added.

#include "config/json.hpp"
#include "launcher/commands/gpus/lab_view.hpp"
#include "launcher/job/logs/job_record.hpp"

namespace platoon::launcher::gpus {
namespace {

using config::Json;
using config::text_or_null;

Json if_known(bool is_known, const Json& value) { return is_known ? value : Json(); }

Json time_or_null(std::int64_t unix_ms) {
  return if_known(unix_ms > 0, utc_text(std::chrono::milliseconds(unix_ms)));
}

Json json_of(const link::Claimant& who) {
  return {{"user", text_or_null(who.user)},
          {"job", text_or_null(who.job)},
          {"name", text_or_null(who.name)}};
}

std::string health_of(const GpuView& view) {
  if (!view.obstacle.empty()) return view.obstacle;
  return view.gpu.concern.empty() ? "ok" : "suspect: it " + view.gpu.concern;
}

Json json_of(const GpuView& view) {
  Json json{{"device", view.device},
            {"type", view.gpu.name},
            {"uuid", text_or_null(view.gpu.uuid)},
            {"memory_mib", if_known(view.gpu.memory_mib > 0, view.gpu.memory_mib)},
            {"used_mib", if_known(view.use.used_mib >= 0, view.use.used_mib)},
            {"load_percent", if_known(view.use.busy_percent >= 0, view.use.busy_percent)},
            {"health", health_of(view)},
            {"free", view.is_free()},
            {"kept_for", view.kept_for ? json_of(*view.kept_for) : Json()},
            {"holders", Json::array()},
            {"processes", Json::array()}};
  for (const link::Holder& holder : view.holders) {
    json["holders"].emplace_back(json_of(holder.who))["since"] = time_or_null(holder.since_ms);
  }
  for (const link::GpuUser& user : view.gpu.users) {
    json["processes"].push_back({{"user", text_or_null(user.user)},
                                 {"pid", if_known(user.pid != 0, user.pid)},
                                 {"program", text_or_null(user.program)},
                                 {"memory_mib", if_known(user.memory_mib != 0, user.memory_mib)},
                                 {"since", time_or_null(user.started_ms)}});
  }
  return json;
}

}  // namespace

std::string as_json(const LabView& lab, int indent) {
  Json json{{"format_version", 1}, {"hosts", Json::array()}, {"waiting", Json::array()}};
  for (const HostView& host : lab.hosts) {
    Json& entry = json["hosts"].emplace_back(
        Json{{"name", host.name}, {"problem", nullptr}, {"gpus", Json::array()}});
    if (!host.problems.empty()) entry["problem"] = combine(host.problems).text();
    if (!host.has_answered) entry["problem"] = "no answer yet";
    for (const GpuView& view : host.gpus) entry["gpus"].push_back(json_of(view));
    entry["left_out"] = Json::array();
    for (const auto& [user, job, reason] : host.exclusions)
      entry["left_out"].push_back({{"user", user}, {"job", job}, {"reason", reason}});
  }
  for (const auto& [waiter, hosts] : lab.waiters) {
    Json& entry = json["waiting"].emplace_back(json_of(waiter.who));
    entry["gpus"] = waiter.size;
    entry["runs"] = waiter.runs;
    entry["since"] = time_or_null(waiter.who.queued_ms);
    entry["hosts"] = hosts;
  }
  return config::to_text(json, indent);
}

}  // namespace platoon::launcher::gpus
