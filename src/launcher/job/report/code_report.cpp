#include "launcher/job/report/code_report.hpp"

#include <filesystem>

#include <fmt/core.h>

#include "launcher/job/start/snapshot_start.hpp"
#include "launcher/snapshot/take_snapshot.hpp"

namespace platoon::launcher {

CodeReport::CodeReport(Connector& connector, const JobSpec& job, JobRecord& record,
                       Callback on_commit)
    : job_(job) {
  if (job.code.snapshot || job.run) return;
  const Environment& environment = connector.environment;
  git_.emplace(connector.loop, connector.children, environment,
               code_folder(job.plan, environment, "."),
               [&record, on_commit = std::move(on_commit)](const GitState& git) {
                 record.code() = {git.commit, git.is_dirty};
                 on_commit();
               });
}

void CodeReport::name_written_files(const HostCopies& copies, Console& console,
                                    LogWriter& logs) const {
  for (const std::string& notice : copies.notices()) {
    console.say(notice);
    if (!job_.run) continue;
    // Nobody reads the launcher.log of each of a sweep's runs.
    const std::string line = fmt::format("{}{}: {}", kRunNoticeLead, job_.run->number, notice);
    logs.post([line](LogFolder& folder) {
      LogFolder sweep(std::filesystem::path(folder.path()).parent_path());
      OutputLog log(sweep, kLauncherLogFile);
      log.write(platoon_message(line).text);
      log.flush();
    });
  }
}

}  // namespace platoon::launcher
