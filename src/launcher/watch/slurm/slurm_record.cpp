#include "launcher/watch/slurm/slurm_record.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/protocol.hpp"
#include "launcher/watch/sweep_view.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher::watch {
namespace {

// It has the version of its format on one line, and the name on the next. The name is not in
// job.json, which the job process writes anew.
constexpr const char* kClusterFile = "/.slurm_cluster";

std::filesystem::path slurm_marks() { return state_folder("slurm"); }

// Closing the file makes NFS write it out, before the lock passes on.
void write_and_close(const std::string& path, int flags, const std::string& text) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0666));
  if (!file || !write_all(file.get(), text)) throw_errno("cannot write " + path);
}

const SlurmTask* task_at(const SlurmTasks& tasks, int place) {
  const auto task = tasks.find(place);
  return task == tasks.end() ? nullptr : &task->second;
}

// As after a node's failure, which leaves Platoon no time to note it.
bool was_taken_back(const SlurmTask& task, const std::string& started_at,
                    const std::string& asked_at) {
  return task.is_pending() && task.restarts > 0 && !started_at.empty() && started_at < asked_at;
}

}  // namespace

std::vector<IndexEntry> jobs_with_slurm() { return links_in(slurm_marks()); }

bool is_with_slurm(const std::string& id) {
  std::error_code missing;
  return std::filesystem::is_symlink(slurm_marks() / id, missing);
}

void store_slurm_cluster(const std::string& folder, const std::string& name) {
  write_and_close(folder + kClusterFile, O_EXCL, fmt::format("1\n{}\n", name));
}

std::string slurm_cluster_in(const std::string& folder) {
  constexpr std::size_t kMaxClusterBytes = 4096;
  const std::vector<std::string> lines =
      nonblank_lines(read_file_or_empty(folder + kClusterFile, kMaxClusterBytes));
  return lines.size() < 2 ? "" : lines[1];
}

RunStatus queued_again(const RunStatus& run) {
  return {.number = run.number, .name = run.name, .values = run.values, .state = "queued"};
}

SlurmRecord::SlurmRecord(IndexEntry job)
    : job_(std::move(job)),
      lock_(::open(path_of(".lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) {
  if (!lock_) throw_errno("cannot write to the log folder " + job_.folder);
  // On a file system without locks, `reconcile` later mends what two writers have lost.
  lock_file(lock_, LOCK_EX);
  // A change to the folder makes NFS drop what this host has cached of its entries.
  ::utimensat(AT_FDCWD, job_.folder.c_str(), nullptr, 0);
  std::optional<JobStatus> status = recorded_in(job_.folder);
  errno = ENOENT;
  if (!status || status->id != job_.id) throw_errno("cannot read " + path_of(kRecordFile));
  status_ = std::move(*status);
}

void SlurmRecord::open() {
  if (std::exchange(status_.outcome, std::nullopt)) {
    for (const char* file : {kStopFile, kStopNowFile}) ::unlink(path_of(file).c_str());
  }
  save();
  if (is_with_slurm(job_.id)) return;
  std::filesystem::create_directories(slurm_marks());
  std::filesystem::create_symlink(job_.folder, slurm_marks() / job_.id);
}

void SlurmRecord::close() {
  const IndexRegistration among_recent_jobs(job_);
  std::error_code missing;
  std::filesystem::remove(slurm_marks() / job_.id, missing);
}

bool SlurmRecord::note(const std::vector<RunStatus>& runs) {
  RunCounts& counts = status_.sweep.value().runs;
  // Each of thousands of tasks cannot afford to read the lines of all the others.
  const std::optional<RunStatus> before =
      runs.size() == 1 ? run_numbered(job_.folder, runs.front().number) : std::nullopt;
  std::string lines;
  for (const RunStatus& run : runs) lines += to_json_line(run);
  append(kRunsFile, lines);
  if (before) {
    if (--counts[before->state] <= 0) counts.erase(before->state);
    ++counts[runs.front().state];
  }
  if (!before || (!counts.contains("queued") && !counts.contains("running"))) {
    counts.clear();
    for (const auto& [number, run] : runs_recorded_in(job_.folder)) ++counts[run.state];
  }
  if (finish_if_no_run_is_left()) return true;
  save();
  return false;
}

bool SlurmRecord::finish_if_no_run_is_left() {
  const RunCounts& counts = status_.sweep.value().runs;
  if (status_.outcome || counts.contains("queued") || counts.contains("running")) return false;
  const int total = count_runs(counts);
  const int failed = total - (counts.contains("succeeded") ? counts.at("succeeded") : 0);
  if (total == 0) {
    finish("failed", "sweep", path_of(kRunsFile) + " is gone, so the runs' ends are unknown");
  } else if (failed == 0) {
    finish("succeeded", "", "");
  } else if (::access(path_of(kStopFile).c_str(), F_OK) == 0 ||
             (counts.size() == 1 && counts.contains("stopped"))) {
    finish("stopped", "", "the sweep was stopped");
  } else if (counts.contains("skipped") && counts.contains("failed")) {
    finish("failed", "sweep",
           "the sweep has stopped early, since its first runs all failed in the same way");
  } else if (counts.contains("skipped")) {
    finish("failed", "after", "it was to run after a job that did not succeed");
  } else {
    finish("failed", "sweep",
           fmt::format("{} of {} did not succeed", failed, count_of(total, "run")));
  }
  return true;
}

bool SlurmRecord::reconcile(const SlurmTasks& tasks, const std::string& asked_at) {
  if (status_.sweep) return !status_.outcome && reconcile_runs(tasks, asked_at);
  const SlurmTask* task = task_at(tasks, 0);
  if (task != nullptr && !task->has_ended()) {
    if (!was_taken_back(*task, status_.started_at, asked_at)) return false;
    status_.state = "queued";
    open();
    return false;
  }
  if (status_.outcome) {
    close();
    return false;
  }
  const auto [state, cause] = end_of(task, status_.state != "queued");
  const bool is_skipped = state == "skipped";
  finish(is_skipped ? "failed" : state, is_skipped ? "after" : "slurm", cause);
  return true;
}

bool SlurmRecord::reconcile_runs(const SlurmTasks& tasks, const std::string& asked_at) {
  std::vector<RunStatus> changed;
  bool is_any_left = false;
  int place = 0;
  for (auto& [number, run] : runs_recorded_in(job_.folder)) {
    const SlurmTask* task = task_at(tasks, place++);
    if (has_ended(run)) continue;
    if (task != nullptr && !task->has_ended()) {
      is_any_left = true;
      if (was_taken_back(*task, run.started_at, asked_at)) changed.push_back(queued_again(run));
      continue;
    }
    const bool has_started = run.state == "running";
    const std::optional<JobStatus> own = recorded_in(path_of(run_folder(number)));
    if (has_started && own && own->outcome) {
      take_outcome(run, *own);
    } else if (task == nullptr && !has_started && !tasks.empty()) {
      run.state = "stopped";  // Slurm keeps no trace of a waiting task that is cancelled
    } else {
      std::tie(run.state, run.cause) = end_of(task, has_started);
      run.ended_at = utc_now();
      // Only a line with a start has a cause.
      if (run.state == "failed" && !has_started) run.started_at = run.ended_at;
    }
    changed.push_back(std::move(run));
  }
  return (!changed.empty() || !is_any_left) && note(changed);
}

std::pair<std::string, std::string> SlurmRecord::end_of(const SlurmTask* task,
                                                        bool has_started) const {
  const std::string& id = status_.slurm_job;
  const char* when = has_started ? "before Platoon could record its end" : "before Platoon ran";
  if (task != nullptr && task->reason == "DependencyNeverSatisfied") {
    return {"skipped", "it was to run after a job that did not succeed"};
  }
  if (task != nullptr ? task->state == "CANCELLED"
                      : ::access(path_of(kStopFile).c_str(), F_OK) == 0) {
    return {"stopped", fmt::format("Slurm's job {} was cancelled {}", id, when)};
  }
  if (task == nullptr)
    return {"failed", fmt::format("Slurm's job {0} ended {1}; `sacct -j {0}` tells why", id, when)};
  std::string cause = fmt::format("Slurm's job {} ended as {}{} {}", id, task->state,
                                  task->nodes.empty() ? "" : " on " + task->nodes, when);
  if (has_started || task->state != "FAILED") return {"failed", cause};
  constexpr std::size_t kMaxLogBytes = 1 << 20;
  const std::vector<std::string> said =
      nonblank_lines(read_file_or_empty(path_of(kSlurmLogFile), kMaxLogBytes));
  return {"failed",
          cause + (said.empty() ? "; check that the nodes share the log folder " + job_.folder
                                : ": " + said.back())};
}

void SlurmRecord::finish(const std::string& state, const char* kind, const std::string& message) {
  status_.state = state;
  status_.waits_for.clear();
  JobStatus::Outcome& outcome = status_.outcome.emplace(JobStatus::Outcome{utc_now()});
  if (state == "stopped") {
    outcome.exit.signal = "SIGTERM";
  } else if (state == "failed") {
    outcome.exit.code = std::string_view(kind) == "slurm" ? kSystemFailed : kWorkerFailed;
    outcome.failures.push_back({.kind = kind, .message = message});
  } else {
    outcome.exit.code = kSuccess;
  }
  if (!message.empty()) append(kLauncherLogFile, platoon_message(message).text);
  save();
  close();
}

void SlurmRecord::save() {
  const std::string path = path_of(kRecordFile);
  if (!write_and_rename(path + "." + random_id(8), path, to_json(status_)))
    throw_errno("cannot write " + path);
}

void SlurmRecord::append(const char* file, const std::string& text) const {
  write_and_close(path_of(file), O_APPEND, text);
}

}  // namespace platoon::launcher::watch
