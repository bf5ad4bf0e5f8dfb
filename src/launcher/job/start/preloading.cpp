#include "launcher/job/start/preloading.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/logs/log_folder.hpp"
#include "launcher/job/logs/output_log.hpp"
#include "launcher/job/start/worker_environment.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {
namespace {

// Nobody reads the launcher.log of each run. The lock keeps runs that start together from
// repeating each other.
void warn_sweep_once(const std::string& run_folder, const std::string& warning,
                     const std::string& reason) {
  constexpr std::size_t kMaxSweepLogBytes = std::size_t{16} << 20;
  LogFolder sweep(std::filesystem::path(run_folder).parent_path());
  const Fd lock(::open(sweep.path().c_str(), O_RDONLY | O_CLOEXEC));
  lock_file(lock, LOCK_EX);
  const std::string path = sweep.path() + "/" + kLauncherLogFile;
  if (read_file_or_empty(path, kMaxSweepLogBytes).find(reason) != std::string::npos) return;
  OutputLog log(sweep, kLauncherLogFile);
  log.write(platoon_message(warning).text);
  log.flush();
}

}  // namespace

void Preloading::begin(const HostSetup& host) {
  const config::Plan& plan = job_.plan;
  if (plan.preload.value.empty() || host.role != Role::worker) return;
  hosts_.send(host.id, link::Preload{.modules = split(plan.preload.value, ','),
                                     .variables = startup_variables(
                                         plan, host.environment, host.cores.usable, host.workers()),
                                     .may_restart = plan.max_restarts.value != 0,
                                     .is_sweeps_run = job_.run.has_value()});
  if (!learned_.empty()) hosts_.send(host.id, link::ImportsLearned{learned_});
  begun_.insert(host.id);
}

void Preloading::receive(HostId host, const link::ImportsLearned& learned) {
  link::ImportsLearned news;
  for (const std::string& module : learned.modules) {
    if (std::ranges::find(learned_, module) != learned_.end()) continue;
    learned_.push_back(module);
    news.modules.push_back(module);
  }
  if (news.modules.empty()) return;
  for (const HostId other : begun_) {
    if (other != host) hosts_.send(other, news);
  }
}

void Preloading::receive(HostId host, const link::StartsCold& cold, const std::string& log_folder) {
  if (!reasons_given_.insert(cold.reason).second) return;
  const std::string warning = fmt::format("workers on {} start cold, despite --preload: {}",
                                          hosts_.name(host), cold.reason);
  console_.say("warning: " + warning);
  // A sweep ends by showing the messages in its log, except for those marked as warnings.
  if (job_.run) warn_sweep_once(log_folder, warning, cold.reason);
}

}  // namespace platoon::launcher
