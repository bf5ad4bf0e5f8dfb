#include "launcher/watch/known_job.hpp"

#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <thread>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/slurm/slurm_jobs_view.hpp"
#include "launcher/watch/slurm/slurm_record.hpp"

namespace platoon::launcher::watch {
namespace {

using namespace std::chrono_literals;

// How long readings may take after the window. It is longer than the job process waits for its
// hosts.
constexpr Clock::duration kReadingsTimeout = 7s;
// A shorter one could fall within one part of a training step.
constexpr std::chrono::milliseconds kShortestWaitsWindow = 1s;
// A launcher that has run out of descriptors hangs up on every client.
constexpr int kMostHangUps = 10;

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

}  // namespace

KnownJob::KnownJob(const IndexEntry& entry)
    : client_(entry.id), view_{{.id = entry.id}, entry.folder, entry.alive_at} {}

void KnownJob::await_greeting() { await_greeting(Clock::now() + kGreetingTimeout); }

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

void KnownJob::await_news(std::chrono::milliseconds longest) {
  if (is_here()) {
    listen(Clock::now() + longest);
  } else {
    std::this_thread::sleep_for(longest);
  }
  catch_up();
}

// A run that has not started is its sweep's to stop.
void KnownJob::ask_to_stop(bool skips_grace) {
  if (!view_.slurm_job.empty()) return cancel_in_slurm(view_, skips_grace);
  client_.send(stop_.emplace(AskStop{skips_grace}));
  if (view_.run) sweep_.emplace(connect(view_.run->sweep)).send(AskStopRun{view_.run->number});
}

void KnownJob::reach_through(Dial dial) {
  dial_ = std::move(dial);
  reconnect();
  await_greeting();
}

StatusClient KnownJob::connect(const std::string& job_id) {
  if (!dial_) return StatusClient(job_id);
  try {
    return StatusClient(dial_(job_id));
  } catch (const ProblemError& error) {
    unreachable_ = error.problem;
    dial_ = nullptr;
    was_here_ = false;
    return StatusClient(Fd());
  }
}

void KnownJob::reconnect() {
  client_ = connect(view_.id);
  if (is_here() && stop_) client_.send(*stop_);
}

// Only its sweep knows of a run that has no job process. Returns false if this is no run, or its
// folder has left the sweep's.
bool KnownJob::read_run() {
  const std::optional<RunName> name = split_run_name(view_.id);
  if (!name) return false;
  // The sweep is read first, or a run that ends with it in between would seem lost.
  KnownJob sweep({name->sweep, std::filesystem::path(view_.folder).parent_path(), view_.alive_at});
  if (dial_) sweep.client_ = connect(name->sweep);
  sweep.dial_ = dial_;
  sweep.read_record();
  const std::optional<RunStatus> line = run_numbered(sweep.view().folder, name->number);
  if (!sweep.view().sweep || !line) return false;
  view_ = view_of_run(sweep.view(), *line);
  return true;
}

void KnownJob::read_record() {
  if (!is_here() && read_run()) return;
  // This is asked before the record is read, or a job that ends in between would seem lost.
  const bool may_be_anothers = !was_here_ && !is_here() && other_owner_of(view_.folder);
  std::optional<uid_t> user = may_be_anothers ? other_user_running(view_.id) : std::nullopt;
  // Another job may have taken the place of a folder that was removed.
  if (auto status = recorded_in(view_.folder); status && status->id == view_.id)
    take(std::move(*status));
  else if (!view_.slurm_job.empty() && !is_here())
    view_.slurm_job.clear();  // without its record it cannot be followed, and counts as lost
  if (!view_.slurm_job.empty() && !is_here()) {
    if (!is_with_slurm(view_.id) && !view_.outcome) user = other_owner_of(view_.folder);
    if (!user) return consult_slurm(view_);
  }
  if (view_.exit().is_known() || is_here()) return;
  view_.is_elsewhere = !view_.launcher_host.empty() && view_.launcher_host != this_host_name() &&
                       !was_here_ && !dial_ && !user;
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

void KnownJob::take(JobStatus status) {
  view_ = {std::move(status), view_.folder, view_.alive_at};
  view_.is_reached = dial_ && is_here();
}

bool KnownJob::has_expired_link() {
  const WallTime limit = std::chrono::system_clock::now() - kLinkExpiry;
  if (view_.alive_at && view_.alive_at < limit) view_.alive_at = indexed(view_.id).alive_at;
  return view_.alive_at && view_.alive_at < limit;
}

template <class Answer>
std::optional<Answer> KnownJob::await(Clock::duration timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  while (const std::optional<ToClient> news = listen(deadline)) {
    if (const auto* answer = std::get_if<Answer>(&*news)) return *answer;
  }
  if (is_here()) view_.state = "unresponsive";
  return std::nullopt;
}

std::optional<Readings> KnownJob::measure(std::chrono::milliseconds window) {
  if (!understands(1)) return std::nullopt;
  client_.send(link::Measure{window.count()});
  return await<Readings>(window + kReadingsTimeout);
}

std::optional<Readings> KnownJob::measure(std::chrono::milliseconds window, Waits& waits) {
  waits_.reset();
  if (reads_stacks()) client_.send(AskWaits{std::max(window, kShortestWaitsWindow).count()});
  std::optional<Readings> readings = measure(window);
  if (readings && reads_stacks() && !waits_) await<Waits>(window + kReadingsTimeout);
  waits = waits_.value_or(Waits{});
  return readings;
}

std::string KnownJob::read_stacks(const AskStacks& question) {
  if (!reads_stacks()) return "";
  client_.send(question);
  return await<StacksText>(kStacksTimeout + kReadingsTimeout).value_or(StacksText{}).json;
}

std::optional<ToClient> KnownJob::listen(Clock::time_point deadline) {
  // A run has a socket only while it has a job process.
  if (!is_here() && view_.run && !view_.is_over()) reconnect();
  const bool was_connected = is_here();
  std::optional<ToClient> news = client_.next(deadline);
  // A queue hangs up when it hands the job to its job process, and that when it hands it back.
  if (was_connected && !is_here() && ++hang_ups_ <= kMostHangUps && !view_.exit().is_known()) {
    reconnect();
    if (is_here()) return listen(deadline);
  }
  if (const Snapshot* snapshot = news ? std::get_if<Snapshot>(&*news) : nullptr) {
    was_here_ = true;
    hang_ups_ = 0;
    view_.alive_at = std::chrono::system_clock::now();
    version_ = snapshot->version;
    take_folder(snapshot->folder);
    std::optional<JobStatus> status = job_status_from_json(snapshot->record);
    status ? take(std::move(*status)) : read_record();
    if (!snapshot->activity.empty()) view_.state = snapshot->activity;
  }
  if (news && std::holds_alternative<Waits>(*news)) waits_ = std::get<Waits>(*news);
  // A job process saves its record before it goes, unless it is killed.
  if (!is_here() && !view_.exit().is_known()) read_record();
  return news;
}

}  // namespace platoon::launcher::watch
