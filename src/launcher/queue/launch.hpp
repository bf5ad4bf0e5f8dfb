#pragma once

// A job or a sweep as its command hands it to a queue.

#include "base/wire.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/queue/submission.hpp"

namespace platoon::launcher {

struct Launch {
  Submission submission;
  JobSpec job;               // of a sweep: what its runs are made from
  Environment environment;   // kept in memory only
  std::string after_folder;  // the logs of the job `job.after`
  std::string after_title;   // its name and id, for what is said before its status has been read

  bool is_sweep() const { return submission.verb == config::Verb::sweep; }
  // The line of a run that has not started.
  RunStatus blank_run(const config::Sweep::Run& run, const char* state) const;

  static auto fields(auto& self) {
    return std::tie(self.submission, self.job, self.environment, self.after_folder,
                    self.after_title);
  }
};

// Stores its submission. Throws std::system_error if it `must_last` and cannot, or repeats a job
// that has been rerun already. Containers often have no home to write to, and a job that somebody
// watches runs there all the same.
void store_launch(const Launch& launch, bool must_last);
// Undoes that, for a launch that was refused afterwards.
void forget_launch(const Launch& launch);

static_assert(wire::kTiesAllMembers<config::Plan> && wire::kTiesAllMembers<JobSpec>);

}  // namespace platoon::launcher
