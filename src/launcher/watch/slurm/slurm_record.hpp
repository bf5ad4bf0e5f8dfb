#pragma once

// The record of a job or sweep that --slurm has handed over. No process of Platoon's lasts as long
// as it does, so the nodes and the user's commands change it in turn, under a lock in its folder.
//
// Until its end is final, the link ~/.local/state/platoon/slurm/ID leads to its folder. The runs of
// a sweep are the tasks of its array in the order of their numbers, from the task 0.

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "launcher/watch/job_index.hpp"
#include "launcher/watch/job_status.hpp"
#include "launcher/watch/slurm/slurm_tools.hpp"

namespace platoon::launcher::watch {

// What the batch script has printed.
inline constexpr const char* kSlurmLogFile = "slurm.log";
// Empty files in the folder of a job or run. They say what scancel cannot: that the user has
// stopped all of it, and without grace.
inline constexpr const char* kStopFile = ".stop";
inline constexpr const char* kStopNowFile = ".stop_now";

std::vector<IndexEntry> jobs_with_slurm();
bool is_with_slurm(const std::string& id);

// Clusters may share a home folder, and each numbers its own jobs. `folder` is the log folder of a
// job or sweep. The name is empty if none was stored.
void store_slurm_cluster(const std::string& folder, const std::string& name);
std::string slurm_cluster_in(const std::string& folder);

// Its methods throw std::system_error.
class SlurmRecord {
 public:
  // Waits for the lock, and holds it until destroyed. Throws unless the folder has the job's
  // record.
  explicit SlurmRecord(IndexEntry job);

  JobStatus& status() { return status_; }
  // Saves it as unfinished, which it can become again by a requeue.
  void open();
  // Adds lines to runs.jsonl, and saves it. Returns whether that has ended the sweep.
  bool note(const std::vector<RunStatus>& runs);
  // Records what Slurm has ended or taken back without Platoon's knowledge. `tasks` is how Slurm
  // had it at the time `asked_at`. Returns whether that has ended it.
  bool reconcile(const SlurmTasks& tasks, const std::string& asked_at);
  // Makes the end that it has final.
  void close();

 private:
  bool reconcile_runs(const SlurmTasks& tasks, const std::string& asked_at);
  // The state and the cause of a task that has left no outcome. `task` is null if Slurm lacks it.
  std::pair<std::string, std::string> end_of(const SlurmTask* task, bool has_started) const;
  bool finish_if_no_run_is_left();
  void finish(const std::string& state, const char* kind, const std::string& message);
  void save();
  void append(const char* file, const std::string& text) const;
  std::string path_of(const std::string& file) const { return job_.folder + "/" + file; }

  IndexEntry job_;
  Fd lock_;
  JobStatus status_;
};

// The line of `run` as it was before it started.
RunStatus queued_again(const RunStatus& run);

}  // namespace platoon::launcher::watch
