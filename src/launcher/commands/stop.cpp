// `platoon stop`: asks a job to stop, and waits until it has.

#include <fmt/core.h>

#include "config/messages.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/watch/known_job.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/unfinished_jobs.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::seconds kQuickStop{2};
constexpr std::chrono::seconds kPollInterval{60};

void stop(watch::KnownJob& job, bool skips_grace) {
  const watch::JobView& view = job.view();
  if (view.state == "unresponsive") {
    say(fmt::format("warning: the launcher of {} does not answer; kill process {} if this hangs",
                    watch::title_of(view), view.launcher_pid.value_or(0)));
  }
  job.ask_to_stop(skips_grace);
  say("stopping " + watch::title_of(view));
  const Clock::time_point soon = Clock::now() + kQuickStop;
  while (job.listen(soon)) {
  }
  if (job.is_here() && !skips_grace)
    say("waiting out the workers' grace; `platoon stop --now` kills them");
  while (job.is_here()) job.listen(Clock::now() + kPollInterval);
  if (view.state != "stopped") say(watch::describe_job(view));
}

}  // namespace

int stop_command(const config::Query& query) {
  std::vector<watch::KnownJob> others = watch::list_jobs();
  watch::KnownJob job = watch::take_job(others, query.job);
  const watch::JobView& view = job.view();
  if (!view.other_user.empty()) {
    say(fmt::format("{}\n  only that user can stop it, with `platoon stop {}`{}",
                    watch::describe_job(view), config::printable(view.id),
                    view.is_elsewhere ? " on that host" : ""));
    return kSystemFailed;
  }
  if (view.is_elsewhere) {
    say(fmt::format("{} was started on {}; run `platoon stop {}` there", watch::title_of(view),
                    config::printable(view.launcher_host), config::printable(view.id)));
    return kSystemFailed;
  }
  const bool was_over = view.is_over();
  was_over ? say(watch::describe_job(view)) : stop(job, query.now);
  if (view.state == "lost") watch::unmark_unfinished(view.id);
  const bool means_latest = query.job.empty() || query.job == "latest";
  // List the other running jobs that the user may have meant.
  std::erase_if(others, [&](const watch::KnownJob& other) {
    return other.view().is_over() || (!means_latest && other.view().name != query.job);
  });
  for (const watch::KnownJob& other : others) say(watch::describe_job(other.view()));
  if (!was_over || others.empty()) return kSuccess;
  say("nothing was stopped, since the latest job has ended; name the one to stop");
  return kBadInput;
}

}  // namespace platoon::launcher
