#include "launcher/watch/slurm/slurm_jobs_view.hpp"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/problem.hpp"
#include "config/messages.hpp"
#include "launcher/installation.hpp"
#include "launcher/watch/slurm/slurm_record.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher::watch {
namespace {

constexpr Clock::duration kShortestSqueuePause = std::chrono::seconds(2);
constexpr Clock::duration kLongestSqueuePause = std::chrono::seconds(60);
constexpr std::chrono::seconds kScancelTimeout{60};
constexpr std::chrono::seconds kClusterNameTimeout{5};

// Throws ProblemError, and then asks again the next time.
const std::string& this_slurm_cluster(std::chrono::seconds timeout) {
  static const std::string name = slurm_setting("ClusterName", timeout);
  return name;
}

struct SqueueAnswer {
  std::string cluster;  // known whenever `jobs` is
  std::optional<std::map<std::string, SlurmTasks>> jobs;
  std::string asked_at;
  // The jobs that Slurm had accepted by then. Only of those does absence mean an end.
  std::set<std::string> covered;
  std::set<std::string> reconciled;
  Clock::duration pause = kShortestSqueuePause;
  Clock::time_point expiry;
};

SqueueAnswer& latest_squeue_answer() {
  static SqueueAnswer answer;
  return answer;
}

SqueueAnswer& ask_squeue_if_due(const std::string& id) {
  SqueueAnswer& answer = latest_squeue_answer();
  if (Clock::now() < answer.expiry) return answer;
  answer.covered = {id};
  for (const IndexEntry& job : jobs_with_slurm()) answer.covered.insert(job.id);
  answer.reconciled.clear();
  answer.asked_at = utc_now();
  try {
    answer.cluster = this_slurm_cluster(kClusterNameTimeout);
    answer.jobs = list_slurm_jobs();
  } catch (const std::runtime_error&) {
    answer.jobs.reset();
  }
  answer.expiry = Clock::now() + answer.pause;
  answer.pause = std::min(answer.pause * 5 / 4, kLongestSqueuePause);
  return answer;
}

void reconcile_view(JobView& job, const SlurmTasks& tasks, const std::string& asked_at) {
  try {
    SlurmRecord record({job.id, job.folder});
    const bool has_ended = record.reconcile(tasks, asked_at);
    static_cast<JobStatus&>(job) = record.status();
    if (has_ended && job.options.contains("notify"))
      spawn({own_path(), {"platoon", kSlurmEndRequest, job.id, job.folder}, current_environment()});
  } catch (const std::system_error&) {
    // A folder that cannot be written must not keep `platoon wait` from returning.
    if (std::ranges::all_of(tasks, [](const auto& task) { return task.second.has_ended(); }))
      job.state = "lost";
  }
}

std::string waits_for_in(const std::string& slurm_job, const SlurmTasks& tasks) {
  const auto next =
      std::ranges::find_if(tasks, [](const auto& task) { return task.second.is_pending(); });
  const bool has_reason = next != tasks.end() && next->second.reason != "None";
  return fmt::format("its turn in Slurm, as the job {}{}", slurm_job,
                     has_reason ? " (" + next->second.reason + ")" : "");
}

}  // namespace

void consult_slurm(JobView& job) {
  // Slurm also stops a job in order to requeue it, so that end counts only once it is final.
  const auto may_be_requeued = [&job] {
    return job.state == "stopped" && !job.sweep && is_with_slurm(job.id);
  };
  if (job.outcome && !may_be_requeued()) return;
  SqueueAnswer& answer = ask_squeue_if_due(job.id);
  const std::string cluster = slurm_cluster_in(job.folder);
  const bool is_on_other_cluster =
      !cluster.empty() && !answer.cluster.empty() && cluster != answer.cluster;
  if (!answer.jobs && !is_on_other_cluster && job.outcome) return;
  const bool has_answer = answer.jobs && !is_on_other_cluster;
  const SlurmTasks none;
  const SlurmTasks& tasks = has_answer ? (*answer.jobs)[job.slurm_job] : none;
  if (has_answer && answer.covered.contains(job.id) && answer.reconciled.insert(job.id).second)
    reconcile_view(job, tasks, answer.asked_at);
  if (may_be_requeued()) {
    job.outcome.reset();
    job.state = "stopping";
  }
  if (job.is_over()) return;
  job.is_elsewhere = is_on_other_cluster || (!job.sweep && job.state != "queued");
  if (job.sweep ? job.sweep->runs.contains("queued") : job.state == "queued") {
    job.waits_for = waits_for_in(job.slurm_job, tasks);
    if (is_on_other_cluster) {
      job.waits_for += " of the cluster " + cluster;
    } else if (!has_answer) {
      job.waits_for += ", but squeue does not answer";
    }
  }
}

std::string slurm_name_of(const JobView& job) {
  const std::string folder =
      job.run ? std::filesystem::path(job.folder).parent_path().string() : job.folder;
  const std::string cluster = slurm_cluster_in(folder);
  if (!cluster.empty() && cluster != this_slurm_cluster(kScancelTimeout)) {
    throw ProblemError(Problem::Code::launcher_failed,
                       fmt::format("{} is a job of the Slurm cluster {}, not of this one",
                                   config::printable(job.id), config::printable(cluster)),
                       "run this command on " + config::printable(cluster));
  }
  if (!job.run) return job.slurm_job;
  const std::map<int, RunStatus> runs = runs_recorded_in(folder);
  return fmt::format("{}_{}", job.slurm_job,
                     std::distance(runs.begin(), runs.find(job.run->number)));
}

void cancel_in_slurm(const JobView& job, bool skips_grace) {
  const auto leave_file = [&job](const char* name) {
    const std::string path = job.folder + "/" + name;
    const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  };
  const std::string name_in_slurm = slurm_name_of(job);
  if (!job.run) leave_file(kStopFile);
  const ToolResult result = run_slurm_tool({"scancel", name_in_slurm}, kScancelTimeout);
  if (!result.status.succeeded() || result.error.find("Unable to contact") != std::string::npos) {
    throw ProblemError(Problem::Code::launcher_failed,
                       fmt::format("Slurm has not cancelled its job {}:\n  {}", job.slurm_job,
                                   complaint_of("scancel", result)));
  }
  if (skips_grace) leave_file(kStopNowFile);
  latest_squeue_answer() = {};
}

}  // namespace platoon::launcher::watch
