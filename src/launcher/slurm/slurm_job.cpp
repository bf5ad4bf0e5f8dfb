#include "launcher/slurm/slurm_job.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/device_list.hpp"
#include "launcher/job/job.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/notify.hpp"
#include "launcher/job/start/shell_limits.hpp"
#include "launcher/queue/early_stop.hpp"
#include "launcher/terminal/job_process.hpp"
#include "launcher/watch/slurm/slurm_record.hpp"
#include "launcher/watch/sweep_view.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::seconds kStopFileInterval{2};
// Slurm kills what the job leaves behind, so the job waits this long for its --notify.
constexpr std::chrono::seconds kHookTimeout{30};
constexpr std::chrono::seconds kEarlyStopTimeout{20};

// Slurm has done the queue's work, and the job takes all that it was given.
void fit_to_allocation(config::Plan& plan) {
  for (config::Host& host : plan.hosts) {
    if (plan.cpu_workers > 0) {
      const int count =
          plan.options.contains("per-host") ? plan.cpu_workers : host.workers.value.value_or(1);
      host.workers = {count, "Slurm"};
      host.devices = {config::cpu_devices(count), "Slurm"};
    } else if (!host.devices.value || host.devices.value->empty() ||
               host.devices.value->front().kind != config::Device::Kind::cpu) {
      host.devices = {};  // a [devices] section knows nothing of Slurm's choice
      host.further_devices.clear();
    }
    host.takes_login_devices = false;
  }
  plan.gpus = {};
  plan.cpu_workers = 0;
  plan.wait = {};
  plan.detach.value = true;
}

void notify_of_end(EventLoop& loop, Children& children, const Launch& launch,
                   const std::string& folder, const JobStatus& status) {
  LogWriter logs(loop, launch.job.plan.log_dir.value, status.name, folder);
  notify(children, {launch.job.plan.notify.value, launch.environment, launch.submission.folder},
         logs, status, "job_ended", status.cause().message);
  logs.wait(kBlockedAfter);
}

bool is_early_stop_due(const std::string& sweep_folder, const watch::RunCounts& counts) {
  if (counts.contains("succeeded") || !counts.contains("failed") || !counts.contains("queued"))
    return false;
  EarlyStop early_stop;
  for (const std::string& line :
       nonblank_lines(watch::GrowingFile(sweep_folder + "/" + kRunsFile).read())) {
    const std::optional<RunStatus> run = run_status_of(line);
    if (!run) continue;
    if (run->state == "running") {
      early_stop.note_start(run->number);
    } else if (run->state == "queued" || run->state == "stopped") {
      early_stop.forget(run->number);
    } else {
      early_stop.note_end(*run);
    }
  }
  return early_stop.is_due();
}

class SlurmJob {
 public:
  SlurmJob(EventLoop& loop, Children& children, Console& console, Launch launch,
           watch::IndexEntry entry)
      : loop_(loop),
        children_(children),
        console_(console),
        launch_(std::move(launch)),
        entry_(std::move(entry)) {}

  ExitCode run() {
    if (!begin()) return kWorkerFailed;
    watch_for_stop_now();
    ExitCode code = kSystemFailed;
    std::string error;
    try {
      code = run_job(loop_, children_, console_, job_, {}, Handover{{folder_}}).code;
    } catch (const std::runtime_error& failure) {
      error = failure.what();
      write_all(STDERR_FILENO, platoon_message(error).text);
    }
    timer_.cancel();
    end(error);
    await_hooks();
    return code;
  }

 private:
  std::string variable(const char* name) const { return value_of(launch_.environment, name); }

  // Returns false if the sweep has stopped early just as Slurm was starting this run.
  bool begin() {
    watch::SlurmRecord record(entry_);
    JobStatus& status = record.status();
    status.slurm_job = variable(launch_.is_sweep() ? "SLURM_ARRAY_JOB_ID" : "SLURM_JOB_ID");
    take_up(status);
    keep_earlier_record();
    if (!line_) {
      status.state = "starting";
      record.open();
      return true;
    }
    const std::optional<RunStatus> before = watch::run_numbered(entry_.folder, line_->number);
    if (before && before->state == "skipped" && restarts_ == 0) return false;
    if (status.started_at.empty()) status.started_at = line_->started_at;
    status.state = "running";
    record.open();
    record.note({*line_});
    return true;
  }

  void take_up(const JobStatus& submitted) {
    job_ = launch_.job;
    fit_to_allocation(job_.plan);
    job_.plan.options = submitted.options;
    job_.id = submitted.id;
    job_.launched_ms = link::unix_milliseconds();
    job_.shell = shell_limits();
    job_.queued_at = submitted.queued_at;
    job_.after = submitted.after;
    job_.rerun_of = submitted.rerun_of;
    job_.slurm_job = submitted.slurm_job;
    job_.code = launch_.submission.code;
    if (!launch_.is_sweep()) return;

    const config::Sweep& sweep = launch_.submission.sweep;
    place_ = parse_number<int>(variable("SLURM_ARRAY_TASK_ID")).value_or(-1);
    const config::Sweep::Run& run = sweep.runs.at(place_);
    line_ = launch_.blank_run(run, "running");
    line_->started_at = utc_now();
    for (const config::Host& host : job_.plan.hosts) line_->hosts.push_back(host.name);
    job_.plan = config::plan_of_run(std::move(job_.plan), sweep, run);
    job_.id = run_id(submitted.id, run.number);
    job_.run = {submitted.id, run.number, line_->values};
    if (submitted.code.is_dirty) job_.code.git = {submitted.code.commit, *submitted.code.is_dirty};
    folder_ += "/" + run_folder(run.number);
  }

  // After a requeue the logs grow on, but job.json starts anew.
  void keep_earlier_record() const {
    if (restarts_ == 0) return;
    std::error_code none;
    std::filesystem::copy_file(folder_ + "/" + kRecordFile,
                               fmt::format("{}/job.before_requeue_{}.json", folder_, restarts_),
                               none);
    if (line_) std::filesystem::remove(folder_ + "/" + kRecordFile, none);
    std::filesystem::remove(folder_ + "/" + watch::kStopNowFile, none);
  }

  void watch_for_stop_now() {
    for (const std::string& folder : {folder_, entry_.folder}) {
      if (::access((folder + "/" + watch::kStopNowFile).c_str(), F_OK) == 0)
        return console_.receive(Signalled{SIGTERM, Sender::stop_now});
    }
    timer_.start(kStopFileInterval, [this] { watch_for_stop_now(); });
  }

  void end(const std::string& error) {
    const std::string asked_at = utc_now();
    std::optional<watch::SlurmTasks> tasks;
    if (console_.stop_signal() != 0) {
      if (auto jobs = watch::list_slurm_jobs()) tasks = std::move((*jobs)[job_.slurm_job]);
    }
    const bool is_requeued = tasks && (*tasks)[place_].restarts > restarts_;
    watch::SlurmRecord record(entry_);
    // Only squeue tells a stop from a requeue, so without its answer that is left to `reconcile`.
    if (console_.stop_signal() != 0 && !tasks && (line_ || record.status().state == "stopped"))
      return;
    if (!line_) {
      if (is_requeued) {
        record.status().state = "queued";
        record.open();
      } else if (record.status().outcome) {
        record.close();
      }
      return;
    }
    bool has_ended = record.note({is_requeued ? watch::queued_again(*line_) : last_line(error)});
    // The tasks that were cancelled along with this one may never have had a process.
    if (!has_ended && tasks) has_ended = record.reconcile(*tasks, asked_at);
    if (!has_ended && is_early_stop_due(entry_.folder, record.status().sweep.value().runs))
      has_ended = skip_waiting_runs(record);
    if (has_ended) notify_of_end(loop_, children_, launch_, entry_.folder, record.status());
  }

  // Returns whether that has ended the sweep.
  bool skip_waiting_runs(watch::SlurmRecord& record) const {
    std::vector<RunStatus> skipped;
    for (auto& [number, run] : runs_recorded_in(entry_.folder)) {
      if (run.state == "queued") skipped.emplace_back(std::move(run)).state = "skipped";
    }
    try {
      watch::run_slurm_tool({"scancel", "--state=PENDING", job_.slurm_job}, kEarlyStopTimeout);
    } catch (const ProblemError&) {
      // Each task that Slurm still starts then finds its run skipped.
    }
    return record.note(skipped);
  }

  RunStatus last_line(const std::string& error) const {
    RunStatus line = line_.value();
    line.state = "failed";
    line.ended_at = utc_now();
    line.cause = error;
    const std::optional<JobStatus> own = recorded_in(folder_);
    if (own && own->outcome) watch::take_outcome(line, *own);
    return line;
  }

  void await_hooks() {
    if (job_.plan.notify.value.empty() || !children_.any()) return;
    children_.when_none_left([this] { loop_.stop(); });
    timer_.start(kHookTimeout, [this] { loop_.stop(); });
    loop_.run();
    children_.when_none_left(nullptr);
  }

  EventLoop& loop_;
  Children& children_;
  Console& console_;
  const Launch launch_;
  const watch::IndexEntry entry_;  // of the job, or of the whole sweep
  const int restarts_ = parse_number<int>(variable("SLURM_RESTART_COUNT")).value_or(0);
  JobSpec job_;
  std::string folder_ = entry_.folder;  // of the job or the run
  int place_ = 0;                       // in the array
  std::optional<RunStatus> line_;       // of a run
  Timer timer_{loop_};
};

}  // namespace

void leave_hosts_to_slurm(Environment& environment) {
  for (const char* name : {"PLATOON_HOSTS", "PLATOON_HOSTFILE", "PLATOON_DEVICES"})
    environment.erase(name);
  // This outranks the list of an rc file, and no host has such a name.
  environment["PLATOON_EXCLUDE"] = "none.invalid";
}

int run_slurm_job(Launch launch, const watch::IndexEntry& job) {
  ::prctl(PR_SET_NAME, "platoon");
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  // All that it prints is in the log folder, so its console leads nowhere.
  Fd front_end = make_socket_pair().first;
  return run_job_process(std::move(front_end),
                         [&](EventLoop& loop, Children& children, Console& console) {
                           console.detach(job.id);
                           try {
                             return SlurmJob(loop, children, console, std::move(launch), job).run();
                           } catch (const std::exception& error) {
                             write_all(STDERR_FILENO, platoon_message(error.what()).text);
                             return kSystemFailed;
                           }
                         });
}

int tell_of_slurm_end(const Launch& launch, const watch::IndexEntry& job) {
  EventLoop loop;
  Children children(loop);
  notify_of_end(loop, children, launch, job.folder, recorded_in(job.folder).value());
  return kSuccess;
}

}  // namespace platoon::launcher
