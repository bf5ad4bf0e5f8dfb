#include "launcher/watch/sweep_view.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/json.hpp"
#include "config/sweep/sweep.hpp"

namespace platoon::launcher::watch {
namespace {

// Another sweep may have taken the place of a folder that was removed.
std::optional<JobStatus> own_record(const JobView& sweep, int number) {
  std::optional<JobStatus> record = recorded_in(sweep.folder + "/" + run_folder(number));
  return record && record->id == run_id(sweep.id, number) ? record : std::nullopt;
}

// For a run whose end the queue has not noted, and never will.
void settle(RunStatus& run, const JobView& sweep) {
  run.state = "lost";
  const std::optional<JobStatus> record = own_record(sweep, run.number);
  if (!record) return;
  run.started_at = record->started_at;
  run.hosts = record->host_names();
  if (record->outcome) take_outcome(run, *record);
}

// What the run's record would say, if it had one.
JobStatus blank_record(const JobView& sweep, const RunStatus& line) {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const auto& [name, value] : line.values) {
    names.push_back(name);
    values.push_back(value);
  }
  JobStatus record{.id = run_id(sweep.id, line.number),
                   .name = line.name,
                   .started_at = line.started_at,
                   .launcher_host = sweep.launcher_host,
                   .experiment = sweep.experiment,
                   .program = config::substitute(sweep.program, names, values),
                   .code = sweep.code,
                   .queued_at = sweep.queued_at,
                   .slurm_job = sweep.slurm_job,
                   .run = JobStatus::Run{sweep.id, line.number, line.values}};
  for (const std::string& argument : sweep.arguments)
    record.arguments.push_back(config::substitute(argument, names, values));
  return record;
}

JobStatus::Outcome outcome_in(const RunStatus& line) {
  JobStatus::Outcome outcome{line.ended_at, line.exit};
  if (!line.cause.empty()) outcome.failures.push_back({.message = line.cause});
  return outcome;
}

}  // namespace

int count_runs(const RunCounts& counts) {
  std::int64_t total = 0;  // a damaged record may have any counts
  for (const auto& [state, count] : counts) total += count;
  return static_cast<int>(std::clamp<std::int64_t>(total, 0, std::numeric_limits<int>::max()));
}

SweepView::SweepView(const JobView& sweep) : sweep_(sweep), file_("") { catch_up(); }

std::vector<int> SweepView::catch_up() {
  file_.move_to(sweep_.folder + "/" + kRunsFile);
  std::vector<std::string> lines = split(unfinished_line_ + file_.read(), '\n');
  unfinished_line_ = lines.back();
  lines.pop_back();
  std::vector<int> changed;
  for (const std::string& line : lines) {
    std::optional<RunStatus> run = run_status_of(line);
    if (!run) continue;
    changed.push_back(run->number);
    runs_[changed.back()] = std::move(*run);
  }
  for (auto run = runs_.begin(); sweep_.is_over() && run != runs_.end(); ++run) {
    if (has_ended(run->second)) continue;
    settle(run->second, sweep_);
    changed.push_back(run->first);
  }
  std::set<int> seen;
  std::vector<int> last_changes;
  std::copy_if(changed.rbegin(), changed.rend(), std::back_inserter(last_changes),
               [&seen](int number) { return seen.insert(number).second; });
  return {last_changes.rbegin(), last_changes.rend()};
}

RunCounts SweepView::counts() const {
  if (runs_.empty() && sweep_.sweep) return sweep_.sweep->runs;
  RunCounts counts;
  for (const auto& [number, run] : runs_) ++counts[run.state];
  return counts;
}

JobView with_true_counts(JobView job) {
  if (!job.sweep || job.state != "lost") return job;
  try {
    job.sweep->runs = SweepView(job).counts();
  } catch (const std::system_error&) {
    // One folder that cannot be read must not keep the other jobs from being listed.
  }
  return job;
}

JobView view_of_run(const JobView& sweep, const RunStatus& line) {
  // A run that has gone back to the queue has left a record, which no longer counts.
  const bool may_have_record = !line.started_at.empty() || sweep.state == "lost";
  const std::optional<JobStatus> record =
      may_have_record ? own_record(sweep, line.number) : std::nullopt;
  JobView run{record ? *record : blank_record(sweep, line),
              sweep.folder + "/" + run_folder(line.number), sweep.alive_at};
  // Slurm also stops a run in order to requeue it, which only the run's line will tell.
  if (!sweep.slurm_job.empty() && run.state == "stopped" && !has_ended(line) && !sweep.is_over()) {
    run.outcome.reset();
    run.state = "stopping";
  }
  if (run.is_over()) return run;
  if (has_ended(line)) {
    run.state = line.state;
    run.outcome = outcome_in(line);
  } else if (sweep.is_over()) {
    run.state = "lost";
  } else {
    if (!record) run.state = line.state == "queued" ? "queued" : "starting";
    if (run.state == "queued") run.waits_for = "its turn in the sweep " + sweep.id;
    if (run.state == "queued" && !sweep.slurm_job.empty()) run.waits_for = sweep.waits_for;
    run.is_elsewhere = sweep.is_elsewhere || (record && !sweep.slurm_job.empty());
    run.other_user = sweep.other_user;
  }
  return run;
}

void take_outcome(RunStatus& run, const JobStatus& record) {
  const JobStatus::Failure cause = record.state == "failed" ? record.cause() : JobStatus::Failure{};
  run.state = record.state;
  run.ended_at = record.ended_at();
  run.exit = cause.exit.is_known() ? cause.exit : record.exit();
  run.kind = cause.kind;
  run.cause = cause.message;
  if (!cause.last_lines.empty()) run.last_line = cause.last_lines.back();
}

std::optional<RunName> split_run_name(const std::string& text) {
  const std::size_t point = text.rfind('.');
  if (point == 0 || point == std::string::npos) return std::nullopt;
  const std::optional<int> number = parse_number<int>(text.substr(point + 1));
  return number ? std::optional(RunName{text.substr(0, point), *number}) : std::nullopt;
}

std::optional<RunStatus> run_numbered(const std::string& sweep_folder, int number) {
  const auto runs = runs_recorded_in(sweep_folder, fmt::format("\"number\":{},", number));
  return runs.contains(number) ? std::optional(runs.at(number)) : std::nullopt;
}

std::vector<RunStatus> runs_named(const std::string& sweep_folder, const std::string& name) {
  const std::string field = "\"name\":" + std::string(trim(config::to_text(name)));
  std::vector<RunStatus> runs;
  for (auto& [number, run] : runs_recorded_in(sweep_folder, field)) {
    if (run.name == name) runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace platoon::launcher::watch
