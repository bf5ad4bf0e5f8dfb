#include "launcher/watch/known_job.hpp"

#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "launcher/watch/unfinished_jobs.hpp"

namespace platoon::launcher::watch {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kGreetingTimeout = 2s;
// How long readings may take after the window. It is longer than the job process waits for its
// hosts.
constexpr Clock::duration kReadingsTimeout = 7s;
constexpr std::size_t kShortestId = 4;

// As sudo takes it.
std::string user_name_of(uid_t user) {
  const passwd* entry = ::getpwuid(user);
  return entry != nullptr ? entry->pw_name : fmt::format("#{}", user);
}

std::optional<uid_t> other_owner_of(const std::string& folder) {
  struct stat record {};
  if (::stat((folder + "/" + kRecordFile).c_str(), &record) != 0) return std::nullopt;
  return record.st_uid == ::geteuid() ? std::nullopt : std::optional(record.st_uid);
}

IndexEntry indexed(const std::string& id) {
  const std::vector<IndexEntry> index = read_index();
  const auto found = std::ranges::find(index.rbegin(), index.rend(), id, &IndexEntry::id);
  return found == index.rend() ? IndexEntry{id} : *found;
}

// The latest job that fits. A job that runs here wins over a later one of another host, since hosts
// that share a home folder often start jobs side by side.
auto latest_of(std::vector<KnownJob>& jobs, const auto& fits) {
  const auto latest = std::ranges::find_if(jobs, fits);
  if (latest == jobs.end() || latest->view().launcher_host == this_host_name()) return latest;
  const auto here =
      std::ranges::find_if(jobs, [&](const KnownJob& job) { return job.is_here() && fits(job); });
  return here == jobs.end() ? latest : here;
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
    throw config::Error(
        fmt::format("{} has no job.json that can be read; name a job's log folder, such as "
                    "PLATOON_LOGS/NAME/latest",
                    config::quote(path)));
  }
  KnownJob job({status->id, folder, indexed(status->id).alive_at});
  job.await_greeting(Clock::now() + kGreetingTimeout);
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

KnownJob::KnownJob(const IndexEntry& entry)
    : client_(entry.id), view_{{.id = entry.id}, entry.folder, entry.alive_at} {}

void KnownJob::await_greeting(Clock::time_point deadline) {
  if (listen(deadline) || !is_here()) return;
  read_record();
  if (!client_.is_garbled() || view_.state.empty()) view_.state = "unresponsive";
  if (view_.name.empty()) view_.name = "?";
}

bool KnownJob::catch_up() {
  bool wants_input = false;
  while (const std::optional<ToClient> news = listen(Clock::now())) {
    wants_input |= std::holds_alternative<WantInput>(*news);
  }
  return wants_input;
}

void KnownJob::read_record() {
  // This is asked before the record is read, or a job that ends in between would seem lost.
  const bool may_be_anothers = !was_here_ && !is_here() && other_owner_of(view_.folder);
  std::optional<uid_t> user = may_be_anothers ? other_user_running(view_.id) : std::nullopt;
  // Another job may have taken the place of a folder that was removed.
  if (auto status = recorded_in(view_.folder); status && status->id == view_.id)
    take(std::move(*status));
  if (view_.exit().is_known() || is_here()) return;
  view_.is_elsewhere = !view_.launcher_host.empty() && view_.launcher_host != this_host_name() &&
                       !was_here_ && !user;
  if (view_.is_elsewhere && has_expired_link()) view_.is_elsewhere = false;
  // Some file systems show every file as one user's, but a job in this user's index is this user's.
  if (view_.is_elsewhere && !view_.alive_at) user = other_owner_of(view_.folder);
  view_.other_user = user ? user_name_of(*user) : "";
  if (!view_.is_out_of_reach()) view_.state = "lost";
}

// The folder that is known stays if it has the job's record: the user may have named a copy, or
// have moved the folder of a job whose launcher is too old to notice.
void KnownJob::take_folder(const std::string& folder) {
  if (folder == view_.folder) return;
  const std::optional<JobStatus> known = recorded_in(view_.folder);
  if (!known || known->id != view_.id) view_.folder = folder;
}

void KnownJob::take(JobStatus status) { view_ = {std::move(status), view_.folder, view_.alive_at}; }

bool KnownJob::has_expired_link() {
  const WallTime limit = std::chrono::system_clock::now() - kLinkExpiry;
  if (view_.alive_at && view_.alive_at < limit) view_.alive_at = indexed(view_.id).alive_at;
  return view_.alive_at && view_.alive_at < limit;
}

std::optional<Readings> KnownJob::measure(std::chrono::milliseconds window) {
  if (!is_here() || !is_this_version_ || client_.is_garbled()) return std::nullopt;
  client_.send(link::Measure{window.count()});
  const Clock::time_point deadline = Clock::now() + window + kReadingsTimeout;
  while (const std::optional<ToClient> news = listen(deadline)) {
    if (const auto* readings = std::get_if<Readings>(&*news)) return *readings;
  }
  if (is_here()) view_.state = "unresponsive";
  return std::nullopt;
}

std::optional<ToClient> KnownJob::listen(Clock::time_point deadline) {
  std::optional<ToClient> news = client_.next(deadline);
  // A queue hangs up when it hands the job to its job process, and that when it hands it back.
  if (!is_here() && std::exchange(has_been_greeted_, false) && !view_.exit().is_known()) {
    client_ = StatusClient(view_.id);
    if (is_here() && stop_) client_.send(*stop_);
    if (is_here()) return listen(deadline);
  }
  if (const Snapshot* snapshot = news ? std::get_if<Snapshot>(&*news) : nullptr) {
    was_here_ = has_been_greeted_ = true;
    view_.alive_at = std::chrono::system_clock::now();
    is_this_version_ = snapshot->version == kVersion;
    take_folder(snapshot->folder);
    std::optional<JobStatus> status = job_status_from_json(snapshot->record);
    status ? take(std::move(*status)) : read_record();
    if (!snapshot->activity.empty()) view_.state = snapshot->activity;
  }
  // A job process saves its record before it goes, unless it is killed.
  if (!is_here() && !view_.exit().is_known()) read_record();
  return news;
}

std::vector<KnownJob> list_jobs() {
  std::map<std::string, IndexEntry> entries;
  for (const std::string& id : listening_jobs()) entries[id] = {id};
  for (const IndexEntry& entry : unfinished_jobs()) entries[entry.id] = entry;
  for (const IndexEntry& entry : read_index()) entries[entry.id] = entry;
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

KnownJob take_job(std::vector<KnownJob>& jobs, const std::string& wanted) {
  if (wanted.find('/') != std::string::npos || wanted == ".") return job_in_folder(jobs, wanted);
  const auto is_named = [&](const KnownJob& job) { return job.view().name == wanted; };
  const auto has_id = [&](const KnownJob& job) {
    return wanted.size() >= kShortestId && job.view().id.starts_with(wanted);
  };
  // A name means a running job first, even if a later job of that name has already ended.
  auto found =
      latest_of(jobs, [&](const KnownJob& job) { return is_named(job) && !job.view().is_over(); });
  if (found == jobs.end()) found = latest_of(jobs, is_named);
  if (found == jobs.end() && (wanted.empty() || wanted == "latest")) {
    found = latest_of(jobs, [](const KnownJob&) { return true; });
  }
  if (found == jobs.end()) {
    found = std::ranges::find_if(jobs, [&](const KnownJob& job) { return job.view().id == wanted; });
  }
  if (found == jobs.end()) {
    if (std::ranges::count_if(jobs, has_id) > 1) {
      throw config::Error(fmt::format("several ids start with {}; give more digits", wanted));
    }
    found = std::ranges::find_if(jobs, has_id);
  }
  if (found == jobs.end()) reject_unknown_job(jobs, wanted);
  KnownJob job = std::move(*found);
  jobs.erase(found);
  return job;
}

}  // namespace platoon::launcher::watch
