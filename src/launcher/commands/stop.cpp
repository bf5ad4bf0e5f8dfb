#include <fmt/core.h>

#include "config/messages.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/jobs.hpp"
#include "launcher/outcome.hpp"
#include "launcher/watch/known_job.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::seconds kLookAgain{60};

void stop(watch::KnownJob& job) {
  const watch::JobView& view = job.view();
  if (view.state == "unresponsive") {
    say(fmt::format("warning: the launcher of {} does not answer; see to process {} if this hangs",
                    watch::title_of(view), view.launcher_pid.value_or(0)));
  }
  job.ask_to_stop();
  say("stopping " + watch::title_of(view));
  while (job.is_here()) job.listen(Clock::now() + kLookAgain);
  if (view.state != "stopped") say(watch::describe_job(view));
}

}  // namespace

int stop_command(const config::Query& query) {
  std::vector<watch::KnownJob> others = watch::list_jobs();
  watch::KnownJob job = watch::take_job(others, query.job);
  const watch::JobView& view = job.view();
  if (view.is_elsewhere) {
    say(fmt::format("{} was started on {}; run `platoon stop {}` there", watch::title_of(view),
                    config::printable(view.launcher_host), config::printable(view.id)));
    return kSystemFailed;
  }
  view.is_over() ? say(watch::describe_job(view)) : stop(job);
  // The latest of a name need not be the one that was meant.
  for (const watch::KnownJob& other : others) {
    if (other.view().is_over() || (!query.job.empty() && other.view().name != query.job)) continue;
    say(watch::describe_job(other.view()));
  }
  return kSuccess;
}

}  // namespace platoon::launcher
