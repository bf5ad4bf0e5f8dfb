#include "launcher/slurm/sbatch.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "launcher/installation.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/slurm/sbatch_options.hpp"
#include "launcher/slurm/slurm_job.hpp"
#include "launcher/watch/known_job.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/slurm/slurm_jobs_view.hpp"
#include "launcher/watch/slurm/slurm_record.hpp"

namespace platoon::launcher {
namespace {

// sbatch itself tries again for two minutes if Slurm's queue is full.
constexpr std::chrono::minutes kSbatchTimeout{5};
constexpr std::chrono::seconds kShowConfigTimeout{60};

constexpr const char* kBatchScript = R"(#!/bin/sh
[ -x "$1" ] && exec "$@"
echo "this node has no $1; install Platoon in a folder that the nodes share" >&2
exit 3
)";

// Empty if there is no job to wait for.
std::string slurm_job_to_follow(const Launch& launch) {
  if (launch.job.after.empty()) return "";
  watch::KnownJob earlier({launch.job.after, launch.after_folder});
  earlier.await_greeting();
  const watch::JobView& view = earlier.view();
  if (view.state == "succeeded") return "";
  if (view.is_over())
    throw config::Error("--after names a job that did not succeed: " + watch::describe_job(view));
  if (!view.slurm_job.empty()) return watch::slurm_name_of(view);
  throw config::Error(fmt::format(
      "Slurm cannot wait for {}, which is not its job; run `platoon wait {}` before this command",
      watch::title_of(view), view.id));
}

void write_first_record(const Launch& launch, LogFolder& folder) {
  JobStatus status = blank_status(launch.job);
  status.state = "queued";
  if (launch.is_sweep()) {
    const config::Sweep& sweep = launch.submission.sweep;
    status.sweep = {sweep.names, {{"queued", static_cast<int>(sweep.runs.size())}}};
    std::string lines;
    for (const config::Sweep::Run& run : sweep.runs)
      lines += to_json_line(launch.blank_run(run, "queued"));
    if (!write_all(folder.open_log(kRunsFile).get(), lines))
      throw_errno(fmt::format("cannot write {}/{}", folder.path(), kRunsFile));
  }
  write_all(folder.open_log(kEventsFile).get(), event_line("job_queued", {{"id", status.id}}));
  folder.write_record(to_json(std::move(status)));
}

// sbatch calls an array that is too large invalid, and does not say why.
std::string advice_on_array(std::size_t runs) {
  const auto most =
      parse_number<std::size_t>(watch::slurm_setting("MaxArraySize", kShowConfigTimeout));
  if (!most || runs <= *most) return "";
  return fmt::format(
      "\n  the sweep has {} runs, but Slurm's MaxArraySize is {}; split it up, or run it inside "
      "one allocation, without --slurm",
      runs, *most);
}

SlurmReceipt call_sbatch(const Launch& launch, const std::string& after,
                         const std::string& folder) {
  std::vector<std::string> words =
      sbatch_options(launch, after, folder + "/" + watch::kSlurmLogFile);
  words.insert(words.begin(), "sbatch");
  words.insert(words.end(), {"/dev/stdin", own_path(), kSlurmJobRequest, launch.job.id, folder,
                             watch::state_folder("slurm").parent_path().parent_path()});
  const ToolResult result = watch::run_slurm_tool(std::move(words), kSbatchTimeout, kBatchScript);
  // A site's wrapper may print more, and a federation adds the cluster's name.
  for (const std::string& line : nonblank_lines(result.output)) {
    const std::string id = split(line, ';').front();
    if (config::is_digits(id)) return {folder, id, join(nonblank_lines(result.error), "\n  ")};
  }
  const bool blames_array = result.error.find("job array") != std::string::npos;
  throw config::Error("Slurm has not taken the job:\n  " + watch::complaint_of("sbatch", result) +
                      (blames_array ? advice_on_array(launch.submission.sweep.runs.size()) : ""));
}

void remove_unused(const std::filesystem::path& log_folder) {
  std::error_code ignored;
  const std::filesystem::path latest = log_folder.parent_path() / "latest";
  if (std::filesystem::equivalent(latest, log_folder, ignored))
    std::filesystem::remove(latest, ignored);
  std::filesystem::remove_all(log_folder, ignored);
}

}  // namespace

SlurmReceipt submit_to_slurm(Launch launch) {
  // This also names sbatch, and not scontrol, as missing on a host without Slurm.
  if (!value_of(watch::slurm_tool({"sbatch"}).environment, "SBATCH_CLUSTERS").empty()) {
    throw config::Error(
        "--slurm cannot be used with SBATCH_CLUSTERS, since Platoon could not follow the job; "
        "unset it, and submit on a login node of that cluster");
  }
  const std::string cluster = watch::slurm_setting("ClusterName", kShowConfigTimeout);
  const std::string after = slurm_job_to_follow(launch);
  std::ranges::sort(launch.submission.sweep.runs, {}, &config::Sweep::Run::number);
  std::optional<LogFolder> folder;
  try {
    folder.emplace(launch.job.plan.log_dir.value, launch.job.name());
  } catch (const std::runtime_error& error) {
    throw ProblemError(Problem::Code::launcher_failed, error.what());
  }
  SlurmReceipt receipt;
  bool is_stored = false;
  try {
    watch::store_slurm_cluster(folder->path(), cluster);
    write_first_record(launch, *folder);
    store_launch(launch, /*must_last=*/true);
    is_stored = true;
    receipt = call_sbatch(launch, after, folder->path());
  } catch (const std::runtime_error&) {
    if (is_stored) forget_launch(launch);
    remove_unused(folder->path());
    throw;
  }
  const watch::IndexEntry job{launch.job.id, receipt.log_folder};
  const watch::IndexRegistration listed(job);
  watch::SlurmRecord record(job);
  // A node may have been quicker.
  if (record.status().slurm_job.empty()) {
    record.status().slurm_job = receipt.slurm_job;
    record.open();
  }
  return receipt;
}

}  // namespace platoon::launcher
