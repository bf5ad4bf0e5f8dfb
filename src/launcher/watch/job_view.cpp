#include "launcher/watch/job_view.hpp"

#include <algorithm>
#include <ctime>

#include "config/json.hpp"

namespace platoon::launcher::watch {
namespace {

using config::Json;

// Null where it is missing.
const Json& member(const Json& object, const char* name) {
  static const Json none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

std::string text(const Json& object, const char* name) {
  const Json& value = member(object, name);
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<int> number(const Json& object, const char* name) {
  const Json& value = member(object, name);
  return value.is_number_integer() ? std::optional(value.get<int>()) : std::nullopt;
}

Ending ending_of(const Json& json) { return {number(json, "exit_code"), text(json, "signal")}; }

void note_cause(JobView& view, const Json& failures) {
  if (failures.empty()) return;
  view.cause = text(failures.front(), "message");
  const Json& lines = member(failures.front(), "last_lines");
  view.last_line =
      !lines.empty() && lines.back().is_string() ? lines.back().get<std::string>() : "";
}

WorkerView worker_of(const Json& json, const std::string& host) {
  return {number(json, "rank"),
          host,
          text(json, "device"),
          number(json, "pid"),
          {text(json, "stdout"), text(json, "stderr")},
          ending_of(json)};
}

}  // namespace

int JobView::world_size() const {
  return static_cast<int>(
      std::ranges::count_if(workers, [](const auto& worker) { return worker.rank.has_value(); }));
}

std::optional<JobView> view_of(std::string_view record, std::string folder) {
  const Json json = Json::parse(record, nullptr, /*allow_exceptions=*/false);
  if (!number(json, "format_version") || text(json, "id").empty()) return std::nullopt;
  const Json& outcome = member(json, "outcome");
  JobView view{.id = text(json, "id"),
               .name = text(json, "name"),
               .state = text(json, "state"),
               .folder = std::move(folder),
               .launcher_host = text(json, "launcher_host"),
               .launcher_pid = number(json, "launcher_pid"),
               .started_at = text(json, "started_at"),
               .ended_at = text(outcome, "ended_at"),
               .attempt = number(json, "attempt").value_or(0),
               .shown_ranks = text(json, "show"),
               .input_rank = number(json, "stdin_rank"),
               .ending = ending_of(outcome)};
  for (const Json& host : member(json, "hosts")) {
    view.hosts.push_back(text(host, "name"));
    for (const Json& worker : member(host, "workers")) {
      view.workers.push_back(worker_of(worker, view.hosts.back()));
    }
  }
  if (const Json& controller = member(json, "controller"); controller.is_object()) {
    view.workers.push_back(worker_of(controller, view.launcher_host));
  }
  for (const Json& attempt : member(json, "failed_attempts")) {
    note_cause(view, member(attempt, "failures"));
  }
  note_cause(view, member(outcome, "failures"));
  return view;
}

std::optional<StartEvent> start_event_of(std::string_view line) {
  const Json json = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const std::string name = text(json, "event");
  if (name != "worker_started" && name != "controller_started") return std::nullopt;
  return StartEvent{.attempt = number(json, "attempt").value_or(0),
                    .rank = number(json, "rank"),
                    .host = text(json, "host"),
                    .output = text(json, "stdout"),
                    .error = text(json, "stderr")};
}

std::chrono::system_clock::time_point time_of(const std::string& recorded) {
  std::tm parts{.tm_mday = 1, .tm_year = 70};
  ::strptime(recorded.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  return std::chrono::system_clock::from_time_t(::timegm(&parts));
}

}  // namespace platoon::launcher::watch
