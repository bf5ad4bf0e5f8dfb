// `platoon stop`: asks a job, a run of a sweep or all jobs to stop, and waits until they have.

#include <algorithm>
#include <set>
#include <span>

#include <fmt/core.h>

#include "base/problem.hpp"
#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/remote_jobs.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/watch/known_job.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/unfinished_jobs.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::seconds kQuickStop{2};
constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::size_t kOthersListed = 10;

// Says why not, if it cannot.
bool can_stop(const watch::KnownJob& job) {
  const watch::JobView& view = job.view();
  if (!view.slurm_job.empty() && view.other_user.empty()) return true;
  if (!view.other_user.empty()) {
    say(fmt::format("{}\n  only that user can stop it, with `platoon stop {}`{}",
                    watch::describe_job(view), config::printable(view.id),
                    view.is_elsewhere ? " on that host" : ""));
  } else if (view.is_elsewhere && job.unreachable()) {
    say(fmt::format("{}\n  to stop it, log in there and run `platoon stop {}`",
                    describe_unreachable(job), config::printable(view.id)));
  } else if (view.is_elsewhere) {
    say(fmt::format("{} was started on {}; run `platoon stop {}` there", watch::title_of(view),
                    config::printable(view.launcher_host), config::printable(view.id)));
  }
  return !view.is_out_of_reach();
}

void ask_to_stop(watch::KnownJob& job, bool skips_grace) {
  const watch::JobView& view = job.view();
  if (view.state == "unresponsive") {
    say(fmt::format("warning: the launcher of {} does not answer; {}{} if this hangs",
                    watch::title_of(view),
                    view.launcher_pid ? fmt::format("kill process {}", *view.launcher_pid)
                                      : "kill the process platoon-queue",
                    job.is_remote() ? " on " + config::printable(view.launcher_host) : ""));
  }
  job.ask_to_stop(skips_grace);
}

// Returns whether its processes are gone. A run may have no job process yet.
bool await_end(watch::KnownJob& job, Clock::time_point deadline) {
  const auto is_gone = [&job] { return !job.is_here() && job.view().is_over(); };
  while (!is_gone() && !job.unreachable() && Clock::now() < deadline) job.await_news(kPollInterval);
  return is_gone();
}

// Returns false if the host of one was lost meanwhile.
bool await_ends(std::span<watch::KnownJob> jobs, bool skips_grace) {
  const Clock::time_point soon = Clock::now() + kQuickStop;
  const bool are_gone =
      std::ranges::all_of(jobs, [&](watch::KnownJob& job) { return await_end(job, soon); });
  if (!are_gone && !skips_grace)
    say("waiting out the workers' grace; `platoon stop --now` kills them");
  bool has_seen_all = true;
  for (watch::KnownJob& job : jobs) {
    if (!await_end(job, Clock::time_point::max())) {
      say(describe_unreachable(job) + "\n  it may still be running; `platoon ps` shows its end");
      has_seen_all = false;
    } else if (job.view().state != "stopped") {
      say(watch::describe_job(job.view()));
    }
  }
  return has_seen_all;
}

// No job may start because another has gone. So queued jobs go first, one by one from the back of
// the queue, which also takes each before the job of its --after. Sweeps, with their queued runs,
// are next. Takes out of `jobs` those that Slurm does not cancel, and returns their number.
std::size_t ask_all_to_stop(std::vector<watch::KnownJob>& jobs, bool skips_grace) {
  std::ranges::stable_sort(jobs, {}, [](const watch::KnownJob& job) {
    return job.view().state == "queued" ? 0 : job.view().sweep ? 1 : 2;
  });
  std::set<std::string> left_running;
  for (watch::KnownJob& job : jobs) {
    try {
      ask_to_stop(job, skips_grace);
    } catch (const ProblemError& error) {
      say(fmt::format("cannot stop {}: {}", watch::title_of(job.view()), error.what()));
      left_running.insert(job.view().id);
      continue;
    }
    const Clock::time_point deadline = Clock::now() + kQuickStop;
    while (job.view().state == "queued" && Clock::now() < deadline) job.await_news(kPollInterval);
    // The answer shows that the queue has acted on the request before it.
    if (job.view().state == "running" && job.view().sweep) job.measure({});
  }
  return std::erase_if(
      jobs, [&](const watch::KnownJob& job) { return left_running.contains(job.view().id); });
}

void give_up_lost_jobs() {
  for (const watch::IndexEntry& entry : watch::unfinished_jobs()) {
    watch::KnownJob job(entry);
    job.catch_up();
    if (job.view().state != "lost") continue;
    dismiss_agents(job.view());
    watch::unmark_unfinished(entry.id);
    if (!job.view().name.empty()) say("giving up the lost job " + watch::title_of(job.view()));
  }
}

int stop_all(bool skips_grace) {
  std::vector<watch::KnownJob> jobs = watch::list_jobs();
  reach_other_hosts(jobs);
  std::erase_if(jobs, [](const watch::KnownJob& job) { return job.view().is_over(); });
  const std::size_t out_of_reach =
      std::erase_if(jobs, [](const watch::KnownJob& job) { return !can_stop(job); });
  if (!jobs.empty()) say("stopping " + count_of(jobs.size(), "job"));
  if (jobs.empty() && out_of_reach == 0) say("you have no running or queued job");
  const std::size_t left_running = ask_all_to_stop(jobs, skips_grace);
  const bool have_ended = await_ends(jobs, skips_grace);
  give_up_lost_jobs();
  return out_of_reach + left_running == 0 && have_ended ? kSuccess : kSystemFailed;
}

}  // namespace

int stop_command(const config::Query& query) {
  if (query.all) return stop_all(query.now);
  std::vector<watch::KnownJob> others = watch::list_jobs_for(query.job);
  watch::KnownJob job = watch::take_job(others, query.job);
  const watch::JobView& view = job.view();
  reach_other_hosts({&job, 1});
  if (!can_stop(job)) return kSystemFailed;
  const bool was_over = view.is_over();
  if (was_over) {
    say(watch::describe_job(view));
  } else {
    ask_to_stop(job, query.now);
    say("stopping " + watch::title_of(view));
    if (!await_ends({&job, 1}, query.now)) return kSystemFailed;
  }
  if (view.state == "lost") {
    dismiss_agents(view);
    watch::unmark_unfinished(view.id);
  }
  const bool means_latest = query.job.empty() || query.job == "latest";
  // List the other running jobs that the user may have meant.
  std::erase_if(others, [&](const watch::KnownJob& other) {
    return other.view().is_over() || (!means_latest && other.view().name != query.job);
  });
  for (std::size_t i = 0; i < std::min(others.size(), kOthersListed); ++i)
    say(watch::describe_job(others[i].view()));
  if (others.size() > kOthersListed)
    say(fmt::format("and {} more, which `platoon ps` lists", others.size() - kOthersListed));
  if (!was_over || others.empty()) return kSuccess;
  say("nothing was stopped, since the latest job has ended; name the one to stop");
  return kBadInput;
}

}  // namespace platoon::launcher
