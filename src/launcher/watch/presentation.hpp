#pragma once

// What `platoon ps` prints. Each text ends with a newline. Call `observe` before printing a single
// job.

#include <limits>
#include <string>
#include <vector>

#include "launcher/watch/job_view.hpp"

namespace platoon::launcher::watch {

struct TableOptions {
  bool has_colour = false;
  std::size_t lines = std::numeric_limits<std::size_t>::max();
};

// Lists every running job, and the few that ended last. `jobs` has the latest first.
std::string as_table(const std::vector<JobView>& jobs, const TableOptions& options);
// Where the workers do not all fit, stragglers are the last to be left out.
std::string as_table(const JobView& job, const TableOptions& options);

// An `indent` of -1 gives one line.
std::string as_json(const std::vector<JobView>& jobs, int indent);
std::string as_json(const JobView& job, int indent);

// "train (1f0c3e77ab52)".
std::string title_of(const JobView& job);
// "train (1f0c3e77ab52) failed 3s ago, after 4d 1h". These two have no newline.
std::string describe_job(const JobView& job);

}  // namespace platoon::launcher::watch
