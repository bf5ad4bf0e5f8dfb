#include "launcher/watch/job_search.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/slurm/slurm_record.hpp"
#include "launcher/watch/unfinished_jobs.hpp"

namespace platoon::launcher::watch {
namespace {

constexpr std::size_t kShortestId = 4;
constexpr std::size_t kIdDigits = 12;

// The latest job that fits. A job that runs here wins over a later one of another host, since hosts
// that share a home folder often start jobs side by side.
auto latest_of(std::vector<KnownJob>& jobs, const auto& fits) {
  const auto latest = std::ranges::find_if(jobs, fits);
  if (latest == jobs.end() || latest->view().launcher_host == this_host_name()) return latest;
  const auto here =
      std::ranges::find_if(jobs, [&](const KnownJob& job) { return job.is_here() && fits(job); });
  return here == jobs.end() ? latest : here;
}

// The job among those that `may_be` allows which has that name or id, or else the end of `jobs`.
auto match(std::vector<KnownJob>& jobs, const std::string& wanted, const auto& may_be) {
  const auto is_named = [&](const KnownJob& job) {
    return job.view().name == wanted && may_be(job);
  };
  const auto has_id = [&](const KnownJob& job) {
    return wanted.size() >= kShortestId && job.view().id.starts_with(wanted) && may_be(job);
  };
  // A name means a running job first, even if a later job of that name has already ended.
  auto found =
      latest_of(jobs, [&](const KnownJob& job) { return is_named(job) && !job.view().is_over(); });
  if (found == jobs.end()) found = latest_of(jobs, is_named);
  if (found == jobs.end() && (wanted.empty() || wanted == "latest"))
    found = latest_of(jobs, may_be);
  if (found != jobs.end()) return found;
  if (std::ranges::count_if(jobs, has_id) > 1)
    throw config::Error(fmt::format("several ids start with {}; give more digits", wanted));
  return std::ranges::find_if(jobs, has_id);
}

KnownJob run_of(const JobView& sweep, int number) {
  KnownJob run({run_id(sweep.id, number), sweep.folder + "/" + run_folder(number), sweep.alive_at});
  run.await_greeting();
  if (!run.view().name.empty()) return run;
  throw config::Error(fmt::format("{} has no run {}; `platoon ps {}` lists its runs",
                                  title_of(sweep), number, config::printable(sweep.id)));
}

// A run of that name, if it has a better claim than `rival`, a job of that name, which may be null.
std::optional<KnownJob> run_named(const std::vector<KnownJob>& jobs, const std::string& name,
                                  const JobView* rival) {
  if (rival != nullptr && !rival->is_over()) return std::nullopt;
  for (const bool is_over : {false, true}) {
    for (const KnownJob& job : jobs) {
      const JobView& sweep = job.view();
      if (!sweep.sweep || sweep.is_over() != is_over || sweep.name == name) continue;
      if (is_over && rival != nullptr && rival->launched_at() > sweep.launched_at()) continue;
      const std::vector<RunStatus> runs = runs_named(sweep.folder, name);
      if (runs.size() > 1) {
        throw config::Error(fmt::format(
            "{} runs of {} go by {}; name one by its number, such as {}", runs.size(),
            title_of(sweep), config::quote(name), run_id(sweep.id, runs.front().number)));
      }
      if (!runs.empty()) return run_of(sweep, runs.front().number);
    }
  }
  return std::nullopt;
}

std::optional<KnownJob> run_by_number(std::vector<KnownJob>& jobs, const std::string& wanted) {
  const std::optional<RunName> name = split_run_name(wanted);
  if (!name) return std::nullopt;
  const auto sweep =
      match(jobs, name->sweep, [](const KnownJob& job) { return job.view().sweep.has_value(); });
  if (sweep == jobs.end()) return std::nullopt;
  return run_of(sweep->view(), name->number);
}

// A run gets its folder and its record only when it starts.
std::optional<KnownJob> run_without_record(std::filesystem::path path) {
  if (!path.has_filename()) path = path.parent_path();
  const std::string name = path.filename();
  const int number = parse_number<int>(name.substr(name.find('_') + 1)).value_or(0);
  std::error_code missing;
  const std::string folder = std::filesystem::canonical(path.parent_path(), missing);
  const std::optional<JobStatus> sweep = recorded_in(folder);
  if (name != run_folder(number) || !sweep || !sweep->sweep) return std::nullopt;
  return run_of({*sweep, folder, indexed(sweep->id).alive_at}, number);
}

KnownJob job_in_folder(const std::vector<KnownJob>& jobs, const std::string& path) {
  std::error_code missing;
  const std::string folder = std::filesystem::canonical(path, missing);
  std::optional<JobStatus> status = recorded_in(folder);
  // A job that runs here knows its folder, whatever has become of its record.
  for (const KnownJob& job : jobs) {
    if (!status && job.is_here() && std::filesystem::equivalent(job.view().folder, folder, missing))
      status = job.view();
  }
  if (!status && ::access((path + "/" + kRecordFile).c_str(), R_OK) != 0 && errno == EACCES) {
    throw config::Error(fmt::format("you may not read the job.json of {}; ask its owner for access",
                                    config::quote(path)));
  }
  if (!status) {
    if (std::optional<KnownJob> run = run_without_record(path)) return std::move(*run);
    throw config::Error(
        fmt::format("{} has no job.json that can be read; name a job's log folder, such as "
                    "PLATOON_LOGS/NAME/latest",
                    config::quote(path)));
  }
  KnownJob job(
      {status->id, folder, indexed(status->run ? status->run->sweep : status->id).alive_at});
  job.await_greeting();
  return job;
}

[[noreturn]] void reject_unknown_job(const std::vector<KnownJob>& jobs, const std::string& wanted) {
  if (wanted.empty()) throw config::Error("you have no running or recent job");
  std::vector<std::string> names;
  names.reserve(jobs.size());
  for (const KnownJob& job : jobs) names.push_back(job.view().name);
  const std::string meant = config::nearest(wanted, names);
  throw config::Error(fmt::format("no job goes by {}; {}", config::quote(wanted),
                                  meant.empty()
                                      ? "`platoon ps` lists them"
                                      : fmt::format("did you mean {}?", config::quote(meant))));
}

}  // namespace

std::vector<KnownJob> list_jobs() {
  std::map<std::string, IndexEntry> entries;
  for (const std::string& id : listening_jobs()) entries[id] = {id};
  for (const IndexEntry& entry : unfinished_jobs()) entries[entry.id] = entry;
  for (const IndexEntry& entry : jobs_with_slurm()) entries[entry.id] = entry;
  for (const IndexEntry& entry : read_index()) entries[entry.id] = entry;
  std::erase_if(entries, [](const auto& entry) { return split_run_name(entry.first).has_value(); });
  std::vector<KnownJob> jobs;
  jobs.reserve(entries.size());
  for (const auto& [id, entry] : entries) jobs.emplace_back(entry);
  const Clock::time_point deadline = Clock::now() + kGreetingTimeout;
  for (KnownJob& job : jobs) {
    job.await_greeting(deadline);
    if (!job.view().folder.empty() || job.is_here()) continue;
    // The job has just ended, and may have put its link back after the index was read.
    job = KnownJob(indexed(job.view().id));
    job.await_greeting(deadline);
  }
  std::erase_if(jobs, [](const KnownJob& job) { return job.view().name.empty(); });
  std::ranges::sort(jobs, [](const KnownJob& one, const KnownJob& other) {
    return one.view().launched_at() > other.view().launched_at();
  });
  return jobs;
}

bool is_id_of_job_here(const std::string& wanted) {
  return wanted.size() >= kIdDigits && std::ranges::count(listening_jobs(), wanted) > 0;
}

std::vector<KnownJob> list_jobs_for(const std::string& wanted) {
  const std::optional<RunName> run = split_run_name(wanted);
  const std::string id = run ? run->sweep : wanted;
  if (id.size() != kIdDigits || id.find_first_not_of("0123456789abcdef") != std::string::npos)
    return list_jobs();
  std::vector<KnownJob> jobs;
  jobs.emplace_back(IndexEntry{id}).await_greeting();
  // An earlier release may not have noticed that its folder was moved.
  if (jobs.front().reads_stacks()) return jobs;
  jobs.front() = KnownJob(indexed(id));
  jobs.front().await_greeting();
  if (jobs.front().view().name.empty() || jobs.front().view().folder.empty()) return list_jobs();
  return jobs;
}

std::size_t place_of(std::vector<KnownJob>& jobs, const std::string& wanted) {
  const auto add = [&jobs](KnownJob job) {
    jobs.push_back(std::move(job));
    return jobs.size() - 1;
  };
  if (wanted.find('/') != std::string::npos || wanted == ".")
    return add(job_in_folder(jobs, wanted));
  const auto found = match(jobs, wanted, [](const KnownJob& job) { return !job.view().run; });
  const JobView* job = found == jobs.end() ? nullptr : &found->view();
  std::optional<KnownJob> run;
  // What names a run exactly, as an id does, needs no search through every sweep.
  const auto is_its_sweep = [&](const KnownJob& one) { return wanted.starts_with(one.view().id); };
  if (job == nullptr && std::ranges::any_of(jobs, is_its_sweep)) run = run_by_number(jobs, wanted);
  if (!run && (job == nullptr || job->name == wanted)) run = run_named(jobs, wanted, job);
  if (!run && job == nullptr) run = run_by_number(jobs, wanted);
  if (run) return add(std::move(*run));
  if (job == nullptr) reject_unknown_job(jobs, wanted);
  return found - jobs.begin();
}

KnownJob take_job(std::vector<KnownJob>& jobs, const std::string& wanted) {
  const auto place = static_cast<std::ptrdiff_t>(place_of(jobs, wanted));
  KnownJob job = std::move(jobs[place]);
  jobs.erase(jobs.begin() + place);
  return job;
}

}  // namespace platoon::launcher::watch
