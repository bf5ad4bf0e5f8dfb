#include "launcher/queue/queue_entry.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/notify.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/unfinished_jobs.hpp"

namespace platoon::launcher {
namespace {

std::vector<int> run_numbers(const Launch& launch) {
  if (!launch.is_sweep()) return {0};
  std::vector<int> numbers;
  numbers.reserve(launch.submission.sweep.runs.size());
  for (const config::Sweep::Run& run : launch.submission.sweep.runs) numbers.push_back(run.number);
  return numbers;
}

}  // namespace

QueueEntry::QueueEntry(const Context& context, Launch launch, Handlers handlers)
    : context_(context),
      launch_(std::move(launch)),
      status_(blank_status(launch_.job)),
      request_(context.allocator, launch_.job, launch_.environment, run_numbers(launch_),
               {.on_accepted = [this](const auto& warnings) { accept(warnings); },
                .on_refused = [this](const Problem& problem) { refuse(problem); },
                .on_grant = [this](Grant& grant) { start(grant); },
                .on_waiting = [this] { keep_waiting(); }}),
      handlers_(std::move(handlers)) {
  status_.state = "queued";
}

// The socket comes before the mark and outlasts it, or another command would take the job for lost.
void QueueEntry::accept(const std::vector<std::string>& warnings) {
  const JobSpec& job = launch_.job;
  if (!job.after.empty()) {
    request_.hold(true);
    dependency_.emplace(context_.loop, watch::IndexEntry{job.after, launch_.after_folder},
                        [this](const watch::JobView& earlier) { follow(earlier); });
  }
  try {
    socket_ = watch::StatusServer::listen(job.id);
    serve();
    folder_.emplace(job.plan.log_dir.value, status_.name);
    set_up();
    folder().write_record(record());
    if (context_.is_detached) flush_to_disk(folder().path() + "/" + kRecordFile);
    // Storing a rerun takes the mark off the job that it repeats, so it must have its own by then.
    const bool is_rerun = !job.rerun_of.empty();
    if (context_.is_detached && is_rerun) watch::mark_unfinished({job.id, folder().path()});
    store_launch(launch_, context_.is_detached);
    if (context_.is_detached && !is_rerun) watch::mark_unfinished({job.id, folder().path()});
  } catch (const std::runtime_error& error) {
    watch::unmark_unfinished(job.id);
    request_.withdraw();
    dependency_.reset();
    server_.reset();
    if (folder_) {
      std::error_code ignored;
      std::filesystem::remove_all(folder().path(), ignored);
    }
    return handlers_.on_refused({Problem::Code::launcher_failed,
                                 fmt::format("the job cannot be queued: {}", error.what())});
  }
  registration_.emplace(watch::IndexEntry{job.id, folder().path()});
  log_event("job_queued", {{"id", job.id}});
  for (const std::string& warning : warnings) log("warning: passing over " + warning);
  handlers_.on_accepted(folder().path(), warnings);
}

void QueueEntry::refuse(const Problem& problem) {
  if (!is_accepted()) return handlers_.on_refused(problem);
  give_up({.kind = "host", .message = problem.text()},
          problem.is_lack() ? kBadInput : kSystemFailed);
}

void QueueEntry::follow(const watch::JobView& earlier_job) {
  if (earlier_job.state == "succeeded") return request_.hold(false);
  const std::string message =
      "it was to run after a job that did not succeed: " + watch::describe_job(earlier_job);
  give_up({.kind = "after", .message = message}, kWorkerFailed);
}

void QueueEntry::give_up(const JobStatus::Failure& cause, ExitCode code) {
  finish("failed", {.exit = {.code = code}, .failures = {cause}},
         "no worker was started: " + cause.message);
}

void QueueEntry::stop(const Signalled& request) {
  const std::string signal = signal_name(request.signal);
  finish("stopped", {.exit = {.signal = signal}},
         fmt::format("the job was stopped by {} before it started", signal));
}

void QueueEntry::serve() {
  const auto snapshot = [this] {
    return watch::Snapshot{.folder = folder().path(), .record = record()};
  };
  const auto answer = [this, snapshot](const watch::ToServer& request,
                                       const watch::StatusServer::Reply& reply) {
    if (const auto* asked = std::get_if<watch::AskStop>(&request)) {
      stop({SIGTERM, asked->skips_grace ? Sender::stop_now : Sender::stop});
    } else if (const auto* signalled = std::get_if<Signalled>(&request)) {
      is_for_workers(signalled->signal) ? signal_workers(*signalled) : stop(*signalled);
    } else if (const auto* run = std::get_if<watch::AskStopRun>(&request)) {
      stop_run(run->number);
      reply(snapshot());
    } else if (std::holds_alternative<link::Measure>(request)) {
      reply(snapshot());
      reply(watch::Readings{});
    } else if (std::holds_alternative<watch::AskWaits>(request)) {
      reply(watch::Waits{});
    } else if (std::holds_alternative<watch::AskStacks>(request)) {
      reply(watch::StacksText{});
    }
  };
  server_.emplace(context_.loop, duplicate(socket_.get()),
                  watch::StatusServer::Handlers{snapshot, answer});
}

std::string QueueEntry::record() {
  if (status_.outcome || !request_.has_runs_waiting()) {
    status_.waits_for.clear();
  } else if (dependency_ && !dependency_->view().is_over()) {
    const watch::JobView& earlier = dependency_->view();
    status_.waits_for = fmt::format("the job {} to succeed",
                                    earlier.name.empty() ? earlier.id : watch::title_of(earlier));
  } else {
    status_.waits_for = request_.waits_for();
  }
  return to_json(status_);
}

// A job goes on although its disk is full, and then so does its queue.
void QueueEntry::save() {
  try {
    folder().write_record(record());
  } catch (const std::system_error& error) {
    log(std::string("warning: ") + error.what());
  }
}

void QueueEntry::append(const char* file, const std::string& text) {
  OutputLog log(folder(), file, OutputLog::GapMark::line_break);
  log.write(text);
  log.flush();
}

void QueueEntry::log(const std::string& message) {
  append(kLauncherLogFile, platoon_message(message).text);
}

void QueueEntry::log_event(const char* name, const std::vector<EventField>& fields) {
  append(kEventsFile, event_line(name, fields));
}

void QueueEntry::log_obstacles(const Grant& grant, const std::map<HostId, Problem>& obstacles) {
  for (const auto& [host, problem] : obstacles) {
    log(fmt::format("warning: passing over {}: {}", grant.host(host).config.name, problem.text()));
  }
}

const Fd& QueueEntry::hand_over() {
  if (server_) server_->close();
  server_.reset();
  return socket_;
}

void QueueEntry::take_back() {
  serve();
  save();
}

void QueueEntry::finish(const char* state, JobStatus::Outcome outcome, const std::string& report) {
  if (is_closed_) return;
  request_.withdraw();
  status_.state = state;
  outcome.ended_at = utc_now();
  status_.outcome = std::move(outcome);
  if (!report.empty()) log(report);
  log_event("job_ended", {});
  save();
  const NotifyHook hook{launch_.job.plan.notify.value, launch_.environment,
                        launch_.submission.folder_to_enter()};
  notify(context_.children, hook, folder(), status_, "job_ended", status_.cause().message);
  close(report);
}

// The server stays until the entry goes, since this may run inside one of its handlers.
void QueueEntry::close(const std::string& report, bool is_lost) {
  if (std::exchange(is_closed_, true)) return;
  if (context_.is_detached && !is_lost) watch::unmark_unfinished(status_.id);
  registration_.reset();
  if (server_) server_->close();
  socket_.close();
  handlers_.on_ended(report);
}

}  // namespace platoon::launcher
