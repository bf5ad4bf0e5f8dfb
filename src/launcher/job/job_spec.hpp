#pragma once

// All that a job is started from: its plan, and where it has come from.

#include <cstdint>
#include <optional>
#include <string>

#include "config/plan.hpp"
#include "launcher/snapshot/job_code.hpp"
#include "launcher/watch/job_status.hpp"
#include "link/requests.hpp"

namespace platoon::launcher {

struct JobSpec {
  config::Plan plan;
  std::string id;
  std::string sweep_name;  // of a sweep itself, whose plan has the pattern for its runs' names
  std::int64_t launched_ms = 0;  // since 1970; it orders a user's jobs on the hosts
  link::ShellLimits shell;       // of the command that launched it
  // These five go into job.json.
  std::string queued_at;
  std::string after;
  std::string rerun_of;
  std::string slurm_job;
  std::optional<JobStatus::Run> run;
  JobCode code;

  const std::string& name() const { return sweep_name.empty() ? plan.name.value : sweep_name; }
  // Empty unless this is a sweep's run, whose id is the sweep's, a dot and its number.
  std::string sweep_id() const { return run ? id.substr(0, id.rfind('.')) : ""; }
  // Launches share a fork server if they start the same imports from the same folder.
  link::SharedServer shared_server(config::Seconds linger) const {
    if (run) return {sweep_id()};
    if (linger.count() == 0 || plan.preload.value.empty()) return {};
    return {plan.preload.value + " " + plan.workdir.value,
            std::chrono::ceil<std::chrono::milliseconds>(linger).count()};
  }
  link::Claimant claimant() const { return {id, name(), launched_ms}; }

  static auto fields(auto& self) {
    return std::tie(self.plan, self.id, self.sweep_name, self.launched_ms, self.shell,
                    self.queued_at, self.after, self.rerun_of, self.slurm_job, self.run, self.code);
  }
};

}  // namespace platoon::launcher
