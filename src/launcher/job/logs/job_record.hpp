#pragma once

// Writes a job's job.json and events.jsonl, whose format docs/jobs.md gives, and copies Platoon's
// messages to launcher.log. Users keep these files, so a field is only ever added. No environment
// value is written. A failed write warns, once.

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/fd.hpp"
#include "config/plan.hpp"
#include "launcher/job/outcome.hpp"
#include "launcher/job/report/report.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/watch/job_status.hpp"

namespace platoon::launcher {

class JobRecord {
 public:
  using Field = std::pair<const char*, std::variant<int, std::string>>;

  // Throws if the files cannot be made.
  JobRecord(Console& console, std::string folder, std::string job_id, const config::Plan& plan);

  void log_event(const char* name, const std::vector<Field>& fields);
  void log_start(const Roster& roster, const Roster::Process& process);
  void log_end(const Roster& roster, const Roster::Process& process);
  // Records how an attempt has failed.
  void note_failure(const Roster& roster, const std::vector<Failure>& failures,
                    const Explanation& explanation);
  // Replaces job.json in one step. `outcome` is null until the job is over.
  void save(const Roster& roster, const Outcome* outcome);
  // Frees the disk space that was reserved for the outcome, in case the disk has filled up.
  void make_room() { reserve_.close(); }
  // What `save` would write.
  JobStatus status(const Roster& roster, const Outcome* outcome) const;

 private:
  // Logs worker_`what`, or controller_`what`.
  void log_process_event(const Roster& roster, const Roster::Process& process,
                         const std::string& what, std::vector<Field> fields);
  void hold_back(std::size_t bytes);
  void warn_once(const std::string& problem);

  Console& console_;
  std::string folder_;
  std::string job_id_;
  const config::Plan& plan_;
  std::string started_at_;
  Fd events_;
  Fd place_;  // the folder, wherever it is moved
  Fd reserve_;
  std::vector<JobStatus::FailedAttempt> failed_attempts_;
  bool warned_ = false;
};

}  // namespace platoon::launcher
