#include "launcher/commands/launch_code.hpp"

#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/job/start/snapshot_start.hpp"
#include "launcher/job/start/user_controller.hpp"
#include "launcher/snapshot/git.hpp"
#include "launcher/snapshot/take_snapshot.hpp"

namespace platoon::launcher {
namespace {

// The code of such a job is on its hosts alone.
void go_without_snapshot(const config::Plan& plan) {
  const std::string why = fmt::format(
      "--workdir {} is no folder on this host; add --sync to run a snapshot of this folder, or "
      "--no-snapshot to run the hosts' own code",
      plan.workdir.value);
  if (plan.options.contains("snapshot")) throw config::Error("no snapshot can be taken: " + why);
  say("warning: the job has no snapshot: " + why);
}

JobCode snapshot_for(const Launch& launch, const std::string& folder) {
  const config::Plan& plan = launch.job.plan;
  JobCode code{.git = git_state_of(launch.environment, folder),
               .snapshot = take_snapshot(plan, launch.environment, folder),
               .copy = launch.job.id,
               .controller = find_controller(plan, launch.environment)};
  if (code.controller)
    code.controller->folder = std::filesystem::canonical(code.controller->folder);
  return code;
}

}  // namespace

void choose_code(Launch& launch, bool is_repeated) {
  const config::Plan& plan = launch.job.plan;
  const std::string folder = code_folder(plan, launch.environment, launch.submission.folder);
  JobCode& stored = launch.submission.code;
  if (stored.snapshot) {
    stored_snapshot(*stored.snapshot, launch.environment);
  } else if (plan.snapshot.value && !is_repeated) {
    if (std::error_code missing; std::filesystem::is_directory(folder, missing)) {
      stored = snapshot_for(launch, folder);
    } else {
      go_without_snapshot(plan);
    }
  }
  launch.job.code = stored;
  // A job asks git as it starts, which each run of a sweep cannot afford.
  if (!stored.snapshot && launch.is_sweep()) {
    launch.job.code.git = git_state_of(launch.environment, folder);
  }
}

}  // namespace platoon::launcher
