#pragma once

// The failed attempts that job.json lists, kept to a bounded size however often a job restarts.

#include <vector>

#include "launcher/watch/job_status.hpp"

namespace platoon::launcher {

class AttemptHistory {
 public:
  // The attempt that was added last is always whole. Earlier ones may be shortened or left out.
  void add(JobStatus::FailedAttempt attempt);
  const std::vector<JobStatus::FailedAttempt>& attempts() const { return attempts_; }

 private:
  void shorten();

  std::vector<JobStatus::FailedAttempt> attempts_;
  std::size_t bytes_ = 0;  // that they take in job.json
};

}  // namespace platoon::launcher
