#pragma once

// The runs of a sweep, as the commands that watch it see them. It reads only files, so it works
// from any host that has the sweep's folder.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/watch/growing_file.hpp"
#include "launcher/watch/job_view.hpp"

namespace platoon::launcher::watch {

using RunCounts = std::map<std::string, int>;  // by state

inline bool has_ended(const RunStatus& run) {
  return run.state != "queued" && run.state != "running";
}

int count_runs(const RunCounts& counts);

class SweepView {
 public:
  // `sweep` must outlive this, and may change meanwhile. These two throw std::system_error.
  explicit SweepView(const JobView& sweep);
  // Reads what is new in runs.jsonl. Returns the numbers of the runs that have changed, in the
  // order of their last change. If the sweep was over before the call, every run has then ended.
  std::vector<int> catch_up();

  const JobView& job() const { return sweep_; }
  const std::map<int, RunStatus>& runs() const { return runs_; }
  RunCounts counts() const;
  std::string folder_of(int number) const { return sweep_.folder + "/" + run_folder(number); }

 private:
  const JobView& sweep_;
  GrowingFile file_;
  std::string unfinished_line_;
  std::map<int, RunStatus> runs_;
};

// `job`, but a lost sweep gets the counts of its runs as they are, which its record lacks.
JobView with_true_counts(JobView job);

// A run as a job: from its own record where that has the last word, and otherwise from its line.
JobView view_of_run(const JobView& sweep, const RunStatus& line);

// Gives `run` the end that its own record has.
void take_outcome(RunStatus& run, const JobStatus& record);

struct RunName {
  std::string sweep;
  int number = 0;
};

// The parts of SWEEP.N; nothing if `text` has another form.
std::optional<RunName> split_run_name(const std::string& text);

// The run of that number, or the runs of that name, without reading all the others.
std::optional<RunStatus> run_numbered(const std::string& sweep_folder, int number);
std::vector<RunStatus> runs_named(const std::string& sweep_folder, const std::string& name);

}  // namespace platoon::launcher::watch
