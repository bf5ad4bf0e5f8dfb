#include "launcher/queue/submission.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/wire.hpp"
#include "config/error.hpp"
#include "launcher/queue/launch.hpp"
#include "launcher/queue/secrets.hpp"
#include "launcher/watch/unfinished_jobs.hpp"

namespace platoon::launcher {
namespace {

constexpr std::string_view kSubmissionHeader = "platoon submission 1\n";
constexpr std::size_t kMaxSubmissionBytes = std::size_t{256} << 20;
constexpr std::chrono::days kSubmissionLife{90};

std::filesystem::path submissions_folder() { return watch::state_folder("submissions"); }

std::filesystem::path next_link_of(const std::string& id) {
  return submissions_folder() / (id + ".next");
}

std::vector<std::string> chain_of_reruns(std::string id) {
  std::vector<std::string> chain;
  for (std::error_code no_more; !no_more && std::ranges::count(chain, id) == 0;) {
    chain.push_back(id);
    id = std::filesystem::read_symlink(next_link_of(id), no_more);
  }
  return chain;
}

void remove_old_submissions(const std::filesystem::path& folder) {
  std::set<std::string> unfinished;
  for (const watch::IndexEntry& job : watch::unfinished_jobs()) unfinished.insert(job.id);
  const auto limit = std::filesystem::file_time_type::clock::now() - kSubmissionLife;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;
    if (unfinished.contains(entry->path().filename()) || entry->last_write_time(gone) > limit ||
        gone)
      continue;
    std::filesystem::remove(entry->path(), gone);
    std::filesystem::remove(entry->path().string() + ".next", gone);
  }
}

void store_submission(const std::string& id, const Submission& submission,
                      const std::string& rerun_of, bool is_durable) {
  const std::filesystem::path folder = submissions_folder();
  if (folder.empty())
    throw std::system_error(ENOENT, std::generic_category(),
                            "neither HOME nor XDG_STATE_HOME is set");
  std::error_code reported_by_open;
  std::filesystem::create_directories(folder.parent_path(), reported_by_open);
  ::mkdir(folder.c_str(), 0700);
  const std::filesystem::path path = folder / id;
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), std::string(kSubmissionHeader) + wire::encode(submission)) ||
      (is_durable && ::fsync(file.get()) != 0)) {
    throw_errno("cannot write " + path.string());
  }
  // Only one link can be made, so of two reruns at the same time only one starts.
  if (!rerun_of.empty() && ::symlink(id.c_str(), next_link_of(rerun_of).c_str()) != 0 &&
      errno == EEXIST) {
    throw_errno(fmt::format("the job {} has just been rerun by another command", rerun_of));
  }
  if (is_durable) flush_to_disk(folder);
  if (!rerun_of.empty()) watch::unmark_unfinished(rerun_of);
  // Ids are random, so one launch in 16 pays for the clean-up.
  if (id.starts_with('0')) remove_old_submissions(folder);
}

}  // namespace

RunStatus Launch::blank_run(const config::Sweep::Run& run, const char* state) const {
  const config::Sweep& sweep = submission.sweep;
  RunStatus status{
      .number = run.number, .name = config::name_of_run(job.plan, sweep, run), .state = state};
  for (std::size_t i = 0; i < sweep.names.size(); ++i)
    status.values[sweep.names[i]] = run.values[i];
  return status;
}

void store_launch(const Launch& launch, bool must_last) {
  Submission stored = launch.submission;
  // Slurm starts the job from what is stored, with nobody there to supply the rest.
  if (!launch.job.plan.slurm.value) drop_env_sections(stored);
  if (launch.job.queued_at.empty()) drop_env_values(stored);
  try {
    store_submission(launch.job.id, stored, launch.job.rerun_of, must_last);
  } catch (const std::system_error& error) {
    if (must_last || error.code() == std::errc::file_exists) throw;
  }
}

std::string Submission::folder_to_enter() const {
  std::filesystem::path path = folder;
  for (std::error_code missing;
       code.snapshot && path.has_relative_path() && !is_directory(path, missing);) {
    path = path.parent_path();
  }
  return path;
}

void forget_launch(const Launch& launch) {
  const std::filesystem::path folder = submissions_folder();
  std::error_code missing;
  if (!launch.job.rerun_of.empty())
    std::filesystem::remove(next_link_of(launch.job.rerun_of), missing);
  std::filesystem::remove(folder / launch.job.id, missing);
}

std::optional<Submission> load_submission(const std::string& id) {
  const std::string path = submissions_folder() / id;
  const std::string bytes = read_file_or_empty(path, kMaxSubmissionBytes);
  if (bytes.empty()) return std::nullopt;
  try {
    if (bytes.starts_with(kSubmissionHeader)) {
      return wire::decode<Submission>(std::string_view(bytes).substr(kSubmissionHeader.size()));
    }
  } catch (const wire::Malformed&) {
    // Reported below.
  }
  throw config::Error(
      fmt::format("{} is damaged, or from a later release; start the job anew", path));
}

std::string latest_rerun_of(std::string id) { return chain_of_reruns(std::move(id)).back(); }

bool forget_latest_rerun_of(const std::string& id) {
  const std::vector<std::string> chain = chain_of_reruns(id);
  std::error_code refused;
  return chain.size() > 1 &&
         std::filesystem::remove(next_link_of(chain[chain.size() - 2]), refused);
}

}  // namespace platoon::launcher
