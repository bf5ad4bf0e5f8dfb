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

QueueEntry::~QueueEntry() { unstore(); }

// The socket comes before the mark and outlasts it, or another command would take the job for lost.
void QueueEntry::accept(const std::vector<std::string>& warnings) {
  const JobSpec& job = launch_.job;
  folder_.emplace(context_.loop, job.plan.log_dir.value, status_.name);
  folder().send_messages_to([this](const std::string& message) { log(message); });
  if (!job.after.empty()) {
    request_.hold(true);
    dependency_.emplace(context_.loop, folder(), watch::IndexEntry{job.after, launch_.after_folder},
                        [this](const watch::JobView& earlier) { follow(earlier); });
  }
  is_storing_ = true;
  try {
    socket_ = watch::StatusServer::listen(job.id);
  } catch (const std::system_error& error) {
    return announce(error.what(), warnings);
  }
  const auto error = std::make_shared<std::string>();
  store(error);
  // A job in the foreground has the process to itself, and may wait as one without a queue does.
  if (!context_.is_detached) {
    try {
      folder().run([](LogFolder&) {});
    } catch (const std::runtime_error& failure) {
      return announce(failure.what(), warnings);
    }
    return announce(*error, warnings);
  }
  const auto is_stored = std::make_shared<std::atomic<bool>>(false);
  folder().post([is_stored](LogFolder&) { *is_stored = true; });
  folder().when_written_or_blocked([this, error, is_stored, warnings] {
    if (!is_storing_) return;
    if (!*is_stored && folder().problem().empty()) {
      return announce(fmt::format("the disk of {} or of the home folder does not answer; try again "
                                  "when it is back, or choose another with --log-dir",
                                  launch_.job.plan.log_dir.value),
                      warnings);
    }
    announce(error->empty() ? folder().problem() : *error, warnings);
  });
  is_held_for_disk_ = is_storing_;
  if (is_held_for_disk_) request_.hold(true);
}

void QueueEntry::store(const std::shared_ptr<std::string>& error) {
  folder().post([error, launch = launch_, first_files = set_up(), record = record(),
                 is_detached = context_.is_detached](LogFolder& logs) {
    try {
      if (first_files) first_files(logs);
      logs.write_record(record);
      if (is_detached) flush_to_disk(logs.path() + "/" + kRecordFile);
      // Storing a rerun takes the mark off the job that it repeats, so it must have its own by
      // then.
      const bool is_rerun = !launch.job.rerun_of.empty();
      if (is_detached && is_rerun) watch::mark_unfinished({launch.job.id, logs.path()});
      store_launch(launch, is_detached);
      if (is_detached && !is_rerun) watch::mark_unfinished({launch.job.id, logs.path()});
    } catch (const std::runtime_error& failure) {
      *error = failure.what();
    }
  });
}

// Takes back what `store` has done or has yet to do, for a job that is not accepted after all.
void QueueEntry::unstore() {
  if (!folder_ || !std::exchange(is_storing_, false)) return;
  LogWriter& writer = *folder_;
  writer.post([id = status_.id, rerun_of = launch_.job.rerun_of](LogFolder& logs) {
    watch::unmark_unfinished(id);
    if (!rerun_of.empty() && latest_rerun_of(rerun_of) == id) forget_latest_rerun_of(rerun_of);
    std::error_code ignored;
    std::filesystem::remove_all(logs.path(), ignored);
  });
  writer.send_messages_to(nullptr);
  writer.settle();
}

void QueueEntry::announce(const std::string& error, const std::vector<std::string>& warnings) {
  if (!error.empty())
    return refuse({Problem::Code::launcher_failed, "the job cannot be queued: " + error});
  try {
    serve();
  } catch (const std::system_error& failure) {
    return announce(failure.what(), warnings);
  }
  is_storing_ = false;
  is_accepted_ = true;
  if (is_held_for_disk_ && !dependency_) request_.hold(false);
  registration_.emplace(watch::IndexEntry{status_.id, folder().path()});
  log_event("job_queued", {{"id", status_.id}});
  for (const std::string& warning : warnings) log("warning: passing over " + warning);
  folder().settle();
  handlers_.on_accepted(folder().path(), warnings);
}

void QueueEntry::refuse(const Problem& problem) {
  if (is_accepted()) {
    return give_up({.kind = "host", .message = problem.text()},
                   problem.is_lack() ? kBadInput : kSystemFailed);
  }
  if (is_storing_) request_.withdraw();
  dependency_.reset();
  unstore();
  handlers_.on_refused(problem);
}

void QueueEntry::follow(const watch::JobView& earlier_job) {
  if (earlier_job.state == "succeeded") return request_.hold(false);
  const std::string message =
      "it was to run after a job that did not succeed: " + watch::title_of(earlier_job) +
      (earlier_job.state == "failed" ? " " : " was ") + earlier_job.state;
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
    // Whoever asks may be about to read the files. A queue may have thousands of idle entries.
    if (!folder().is_idle() || status_.sweep) folder().settle();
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
    status_.waits_for =
        fmt::format("the job {} to succeed",
                    earlier.name.empty() ? launch_.after_title : watch::title_of(earlier));
  } else {
    status_.waits_for = request_.waits_for();
  }
  return to_json(status_);
}

// A job goes on although its disk is full, and then so does its queue.
void QueueEntry::save() { folder().save_record(record()); }

// The file does not stay open, since a queue may have thousands of entries.
void QueueEntry::append(const char* file, const std::string& text) {
  folder().post_record(
      [file, text](LogFolder& logs) {
        OutputLog log(logs, file, OutputLog::GapMark::line_break);
        log.write(text);
        log.flush();
      },
      text.size());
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
  folder().settle();
  if (server_) server_->close();
  server_.reset();
  return socket_;
}

void QueueEntry::take_back() {
  serve();
  save();
  folder().settle();
}

void QueueEntry::finish(const char* state, JobStatus::Outcome outcome, const std::string& report) {
  if (is_storing_) return refuse({Problem::Code::launcher_failed, report});
  if (is_closed_ || std::exchange(is_finished_, true)) return;
  request_.withdraw();
  status_.state = state;
  outcome.ended_at = utc_now();
  status_.outcome = std::move(outcome);
  if (!report.empty()) log(report);
  log_event("job_ended", {});
  save();
  folder().when_written_or_blocked([this, report] {
    const NotifyHook hook{
        launch_.job.plan.notify.value, launch_.environment,
        folder().is_blocked() ? launch_.submission.folder : launch_.submission.folder_to_enter()};
    notify(context_.children, hook, folder(), status_, "job_ended", status_.cause().message);
    close(report);
  });
}

// The server stays until the entry goes, since this may run inside one of its handlers.
void QueueEntry::close(const std::string& report, bool is_lost) {
  if (std::exchange(is_closed_, true)) return;
  if (context_.is_detached && !is_lost)
    folder().post([id = status_.id](LogFolder&) { watch::unmark_unfinished(id); });
  const auto let_go = [this, report] {
    registration_.reset();
    if (server_) server_->close();
    socket_.close();
    handlers_.on_ended(report);
  };
  // A job in the foreground that has run has done its own waiting, and the loop runs no more.
  context_.is_detached ? folder().when_written_or_blocked(let_go) : let_go();
}

}  // namespace platoon::launcher
