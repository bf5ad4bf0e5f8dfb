#pragma once

// What `platoon ps` and the commands that follow a job print. Each table and JSON text ends with a
// newline. Call `observe` before printing a single job.

#include <limits>
#include <string>
#include <vector>

#include "launcher/watch/job_view.hpp"
#include "launcher/watch/sweep_view.hpp"

namespace platoon::launcher::watch {

struct TableOptions {
  bool has_colour = false;
  bool shows_all = false;
  std::size_t lines = std::numeric_limits<std::size_t>::max();
  int width = std::numeric_limits<int>::max();
};

// Lists every unfinished job, and the few that ended last. `jobs` has the latest first.
std::string as_table(const std::vector<JobView>& jobs, const TableOptions& options);
// Where the workers do not all fit, stragglers are the last to be left out.
std::string as_table(const JobView& job, const TableOptions& options);
// Of many runs, it lists those that run, have failed, or are next.
std::string as_table(const SweepView& sweep, const TableOptions& options);
// The same in short, for the foot of a terminal.
std::string as_progress(const SweepView& sweep, std::size_t lines);

// An `indent` of -1 gives one line.
std::string as_json(const std::vector<JobView>& jobs, int indent);
std::string as_json(const JobView& job, int indent);
std::string as_json(const SweepView& sweep, int indent);

// The rest are for messages, and have no last newline.

// "train (1f0c3e77ab52)".
std::string title_of(const JobView& job);
// "train (1f0c3e77ab52) failed 3s ago, after 4d 1h".
std::string describe_job(const JobView& job);
// "12 runs: 9 succeeded, 3 running".
std::string describe_counts(RunCounts counts);
// "run 3 (lr=0.1) succeeded after 2m 4s".
std::string describe_end(const RunStatus& run, const SweepView& sweep);
// How a sweep has ended, the causes of its failures, and what to do next.
std::string summarise(const SweepView& sweep);

}  // namespace platoon::launcher::watch
