// Follows a sweep until it is over.

#include "launcher/commands/common.hpp"
#include "launcher/commands/launching.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {

int follow_own_sweep(const watch::IndexEntry& sweep, bool is_quiet) {
  watch::KnownJob job(sweep);
  while (!job.view().is_over()) job.listen(Clock::now() + std::chrono::seconds(1));
  if (!is_quiet) say(watch::describe_job(job.view()));
  return job.view().exit().code.value_or(kOtherFailure);
}

}  // namespace platoon::launcher
