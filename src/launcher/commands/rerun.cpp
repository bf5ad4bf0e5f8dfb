// `platoon rerun`, and the notice that offers it after a queue has died.

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/launching.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/queue/secrets.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/unfinished_jobs.hpp"

namespace platoon::launcher {
namespace {

Submission submission_of(const std::string& id, const watch::JobView& job) {
  if (std::optional<Submission> submission = load_submission(id)) return std::move(*submission);
  throw config::Error(
      fmt::format("the command of {} is not stored, as for a job of another user, of an earlier "
                  "release or of over 90 days ago; start it anew",
                  watch::title_of(job)));
}

// Those that never started go first, so that a sweep which has stopped early gets further.
void keep_unsucceeded_runs(config::Sweep& sweep, const watch::JobView& job) {
  const std::map<int, RunStatus> recorded = runs_recorded_in(job.folder);
  if (recorded.empty()) {
    throw config::Error(fmt::format(
        "{}/{} is gone, so Platoon cannot tell which runs have succeeded", job.folder, kRunsFile));
  }
  std::vector<config::Sweep::Run> unstarted;
  std::vector<config::Sweep::Run> started;
  for (config::Sweep::Run& run : sweep.runs) {
    const auto line = recorded.find(run.number);
    if (line != recorded.end() && line->second.state == "succeeded") continue;
    const std::string id = run_id(job.id, run.number);
    if (const std::string alone = latest_rerun_of(id); alone != id) {
      say(fmt::format("leaving out run {}, which has been rerun as {}", run.number, alone));
      continue;
    }
    const std::optional<JobStatus> own = recorded_in(job.folder + "/" + run_folder(run.number));
    if (!own || own->state != "succeeded") (own ? started : unstarted).push_back(std::move(run));
  }
  sweep.runs = std::move(unstarted);
  sweep.runs.insert(sweep.runs.end(), started.begin(), started.end());
}

void check_not_taken_over(const watch::JobView& run, const JobStatus::Run& place) {
  const std::string latest = latest_rerun_of(place.sweep);
  if (latest == place.sweep || run.state == "succeeded") return;
  throw config::Error(fmt::format("run {} has been rerun with its sweep; see `platoon ps {}`",
                                  place.number, latest));
}

void restore_variables(Submission& submission) {
  const std::vector<std::string> names = restore_env(submission, current_environment());
  if (!names.empty())
    say(fmt::format("taking the value of -e {} from your environment", join(names, ", ")));
}

// A rerun that has left no trace, as when its logs were removed, must not block the job for good.
watch::JobView latest_known_rerun_of(watch::JobView job) {
  for (std::string latest; (latest = latest_rerun_of(job.id)) != job.id;) {
    try {
      watch::JobView rerun = find_job({.job = latest}).view();
      say(fmt::format("{} has been rerun as {}; taking that", watch::title_of(job), latest));
      return rerun;
    } catch (const config::Error&) {
      if (!forget_latest_rerun_of(job.id)) throw;
      say(fmt::format("warning: nothing is left of the rerun {}, so what it has done is done again",
                      latest));
    }
  }
  return job;
}

int rerun(watch::JobView job, bool is_one_of_several) {
  job = latest_known_rerun_of(std::move(job));
  if (!job.is_over()) {
    throw config::Error(watch::describe_job(job) + "; wait for its end, or stop it first");
  }
  Submission submission = submission_of(job.run ? job.run->sweep : job.id, job);
  // A job that has started has had its turn after the other.
  if (!job.started_at.empty()) submission.after.clear();
  if (const std::optional<JobStatus::Run>& only = job.run) {
    check_not_taken_over(job, *only);
    std::erase_if(submission.sweep.runs,
                  [&](const config::Sweep::Run& run) { return run.number != only->number; });
  } else if (job.sweep) {
    keep_unsucceeded_runs(submission.sweep, job);
    if (submission.sweep.runs.empty()) {
      watch::unmark_unfinished(job.id);
      say(fmt::format("every run of {} has succeeded or been rerun, so there is none to rerun",
                      watch::title_of(job)));
      return kSuccess;
    }
  }
  restore_variables(submission);
  if (!submission.code.snapshot) say("the job has no snapshot, so it runs the code as it is now");
  if (::chdir(submission.folder_to_enter().c_str()) != 0)
    throw_errno("cannot enter the job's folder " + submission.folder);
  return launch(std::move(submission), Repetition{job.id, is_one_of_several});
}

std::string describe_loss(const watch::JobView& job) {
  if (!job.sweep)
    return watch::title_of(job) + (job.started_at.empty() ? " was waiting" : " was running");
  const std::map<int, RunStatus> runs = runs_recorded_in(job.folder);
  const auto left =
      std::ranges::count_if(runs, [](const auto& run) { return run.second.state != "succeeded"; });
  return fmt::format("{} had {} of {} left", watch::title_of(job), left,
                     count_of(runs.size(), "run"));
}

}  // namespace

int rerun_command(const config::Query& query) {
  std::vector<watch::JobView> jobs;
  jobs.reserve(query.jobs.size());
  for (const std::string& wanted : query.jobs) jobs.push_back(find_job({.job = wanted}).view());
  // A job with --after must find the rerun of the one that it follows.
  std::ranges::stable_sort(jobs, {}, &JobStatus::launched_at);
  int code = kSuccess;
  for (const watch::JobView& job : jobs) {
    code = std::max(code, reporting_errors([&] { return rerun(job, jobs.size() > 1); }));
  }
  return code;
}

void report_lost_jobs() {
  constexpr std::size_t kJobsDescribed = 10;
  const std::vector<watch::IndexEntry> unfinished = watch::unfinished_jobs();
  if (unfinished.empty()) return;
  const std::vector<std::string> alive = watch::listening_jobs();
  std::vector<watch::JobView> lost;
  for (const watch::IndexEntry& entry : unfinished) {
    if (std::ranges::binary_search(alive, entry.id)) continue;
    watch::KnownJob job(entry);
    if (job.is_here()) continue;
    job.catch_up();
    // Its queue may have died just after its end, or before it took the place of the job that it
    // repeats. Or the user may have removed its logs.
    const std::string& repeated = job.view().rerun_of;
    if (job.view().state != "lost" || job.view().name.empty() ||
        latest_rerun_of(repeated.empty() ? entry.id : repeated) != entry.id) {
      watch::unmark_unfinished(entry.id);
    } else {
      lost.push_back(job.view());
    }
  }
  if (lost.empty()) return;
  std::ranges::sort(lost, {}, &JobStatus::launched_at);
  std::vector<std::string> lines{
      fmt::format("warning: {} lost, as when the queue's process is killed or its host reboots:",
                  lost.size() == 1 ? "a job was" : std::to_string(lost.size()) + " jobs were")};
  std::string ids;
  for (const watch::JobView& job : lost) {
    if (lines.size() <= kJobsDescribed) lines.push_back(describe_loss(job));
    ids += " " + job.id;
  }
  if (lost.size() > kJobsDescribed)
    lines.push_back(fmt::format("and {} more", lost.size() - kJobsDescribed));
  lines.push_back("to resume: platoon rerun" + ids);
  lines.emplace_back("to give one up: platoon stop JOB");
  say(join(lines, "\n  "));
}

}  // namespace platoon::launcher
