#include "launcher/queue/queued_sweep.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/watch/sweep_view.hpp"

namespace platoon::launcher {
namespace {

// How long a sweep that seems to be failing starts no run, while it waits for its first wave.
constexpr std::chrono::seconds kSuspectPause{10};
// The sweep's job.json may lag by this. Its socket and runs.jsonl do not.
constexpr std::chrono::seconds kSweepSaveDelay{1};

// A run whose job process was killed has a record without an outcome.
void take_result(RunStatus& run, const RunProcess::End& end,
                 const std::optional<JobStatus>& record) {
  run.ended_at = utc_now();
  if (record && record->outcome) {
    watch::take_outcome(run, *record);
  } else if (end.status.signal != 0) {
    run.state = "lost";
    run.cause = "its job process " + end.status.describe();
  } else if (end.status.code > kStoppedBySignal) {
    run.state = "stopped";
    run.exit.signal = signal_name(end.status.code - kStoppedBySignal);
  } else {
    run.state = end.status.succeeded() ? "succeeded" : "failed";
    run.exit.code = end.status.code;
    run.cause = end.error;
  }
}

}  // namespace

QueuedSweep::QueuedSweep(const Context& context, Launch launch, Handlers handlers)
    : QueueEntry(context, std::move(launch), std::move(handlers)) {
  const config::Sweep& sweep = launch_.submission.sweep;
  for (const config::Sweep::Run& run : sweep.runs) runs_[run.number] = &run;
  status_.sweep = {sweep.names, {{"queued", static_cast<int>(runs_.size())}}};
}

RunStatus QueuedSweep::blank_run(int number, const char* state) const {
  return launch_.blank_run(*runs_.at(number), state);
}

LogWriter::Task QueuedSweep::set_up() {
  std::string lines;
  for (const auto& [number, run] : runs_) lines += to_json_line(blank_run(number, "queued"));
  return [lines = std::move(lines)](LogFolder& logs) {
    OutputLog index(logs, kRunsFile, OutputLog::GapMark::line_break);
    index.write(lines);
    index.flush();
    if (!index.problem().empty()) throw std::runtime_error(index.problem());
    flush_to_disk(index.path());
  };
}

void QueuedSweep::note(const RunStatus& run, const std::string& before) {
  if (--counts()[before] == 0) counts().erase(before);
  ++counts()[run.state];
  folder().append(kRunsFile, to_json_line(run), OutputLog::GapMark::line_break);
  if (!save_timer_.pending()) save_timer_.start(kSweepSaveDelay, [this] { save(); });
}

void QueuedSweep::start(Grant& grant) {
  const int number = grant.run.number;
  Running& run = running_[number];
  run.status = blank_run(number, "running");
  JobSpec job = grant.narrow(launch_.job);
  job.plan = config::plan_of_run(std::move(job.plan), launch_.submission.sweep, *runs_.at(number));
  job.id = run_id(status_.id, number);
  job.sweep_name.clear();
  job.run = {status_.id, number, run.status.values};

  run.status.started_at = utc_now();
  for (const config::Host& host : job.plan.hosts) run.status.hosts.push_back(host.name);
  if (status_.started_at.empty()) {
    status_.started_at = run.status.started_at;
    status_.state = "running";
    log_event("job_started", {{"id", status_.id}});
  }
  note(run.status, "queued");
  early_stop_.note_start(number);
  folder().settle();
  run.process.emplace(context_.loop, context_.children, launch_, grant, std::move(job),
                      folder().path() + "/" + run_folder(number), Fd(),
                      [this, &grant](const RunProcess::End& end) { end_run(grant, end); });
}

// Only its record says why a run has failed. On a blocked disk, the exit status must do.
void QueuedSweep::end_run(Grant& grant, const RunProcess::End& end) {
  if (end.status.succeeded() || !end.obstacles.empty()) return conclude_run(grant, end, {});
  struct Reading {
    std::optional<JobStatus> record;
    std::atomic<bool> is_done = false;
  };
  const auto reading = std::make_shared<Reading>();
  folder().post([reading, run = run_folder(grant.run.number)](LogFolder& logs) {
    reading->record = recorded_in(logs.path() + "/" + run);
    reading->is_done = true;
  });
  folder().when_written_or_blocked([this, &grant, end, reading] {
    conclude_run(grant, end, reading->is_done ? reading->record : std::nullopt);
  });
}

void QueuedSweep::conclude_run(Grant& grant, const RunProcess::End& end,
                               const std::optional<JobStatus>& record) {
  const int number = grant.run.number;
  RunStatus run = std::move(running_.at(number).status);
  running_.erase(number);
  log_obstacles(grant, end.obstacles);
  request_.release(grant, end.obstacles);
  if (!end.obstacles.empty()) {
    early_stop_.forget(number);
    note(blank_run(number, "queued"), "running");
    if (stop_ || cause_) withdraw(stop_ ? "stopped" : "skipped");
    return finish_if_over();
  }
  take_result(run, end, record);
  note(run, "running");
  run.state == "stopped" ? early_stop_.forget(number) : early_stop_.note_end(run);
  check_early_stop(run);
  finish_if_over();
}

void QueuedSweep::check_early_stop(const RunStatus& last) {
  if (early_stop_.is_due() && last.state == "failed" && counts().contains("queued")) {
    const std::string message = fmt::format(
        "the sweep has stopped early, since its first {} runs all failed in the same way: {}{}",
        early_stop_.failures(), last.cause,
        last.last_line.empty() ? "" : "\n  | " + last.last_line);
    give_up({.kind = "sweep", .message = message}, kWorkerFailed);
  } else if (early_stop_.is_suspect() && !std::exchange(has_paused_, true)) {
    request_.hold(true);
    pause_timer_.start(kSuspectPause, [this] { request_.hold(false); });
  } else if (!early_stop_.is_suspect() && pause_timer_.pending()) {
    pause_timer_.cancel();
    request_.hold(false);
  }
}

void QueuedSweep::withdraw(const char* state, std::optional<int> number) {
  for (const int withdrawn : request_.withdraw(number)) note(blank_run(withdrawn, state), "queued");
}

void QueuedSweep::stop(const Signalled& request) {
  if (!stop_) stop_ = request;
  withdraw("stopped");
  signal_workers(request);
  finish_if_over();
}

void QueuedSweep::signal_workers(const Signalled& signalled) {
  for (auto& [number, run] : running_) run.process.value().signal(signalled);
}

void QueuedSweep::stop_run(int number) {
  withdraw("stopped", number);
  // It may have started since the user's command looked.
  if (running_.contains(number))
    running_.at(number).process.value().signal({SIGTERM, Sender::stop});
  finish_if_over();
}

void QueuedSweep::give_up(const JobStatus::Failure& cause, ExitCode code) {
  cause_ = cause;
  code_ = code;
  withdraw("skipped");
  finish_if_over();
}

void QueuedSweep::finish_if_over() {
  if (request_.has_runs_left()) return;
  save_timer_.cancel();
  const int failed =
      static_cast<int>(runs_.size()) - (counts().contains("succeeded") ? counts()["succeeded"] : 0);
  if (failed == 0) return finish("succeeded", {.exit = {.code = kSuccess}}, "");
  if (stop_) {
    const std::string signal = signal_name(stop_->signal);
    return finish("stopped", {.exit = {.signal = signal}}, "the sweep was stopped by " + signal);
  }
  const JobStatus::Failure cause = cause_.value_or(JobStatus::Failure{
      .kind = "sweep",
      .message = fmt::format("{} of {} did not succeed", failed, count_of(runs_.size(), "run"))});
  finish("failed", {.exit = {.code = code_}, .failures = {cause}}, cause.message);
}

}  // namespace platoon::launcher
