#pragma once

// Writes a job's job.json and events.jsonl, whose format docs/jobs.md gives, and copies Platoon's
// messages to launcher.log. Users keep these files, so a field is only ever added. No environment
// value is written. A failed write warns, once. No call but the constructor waits for a disk that
// blocks.

#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/fd.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/job/logs/log_writer.hpp"
#include "launcher/job/outcome.hpp"
#include "launcher/job/report/report.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/watch/attempt_history.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher {

// What a job's record says from the start, before it has a state.
JobStatus blank_status(const JobSpec& job);

using EventField = std::pair<const char*, std::variant<int, std::string>>;
// A line for events.jsonl, with its end.
std::string event_line(const char* name, const std::vector<EventField>& fields);

class JobRecord {
 public:
  using Field = EventField;

  // Throws if the files cannot be made.
  JobRecord(Console& console, std::shared_ptr<LogWriter> writer, const JobSpec& job);

  void log_event(const char* name, const std::vector<Field>& fields);
  void log_start(const Roster& roster, const Roster::Process& process);
  void log_end(const Roster& roster, const Roster::Process& process);
  // Records how an attempt has failed.
  void note_failure(const Roster& roster, const std::vector<Failure>& failures,
                    const Explanation& explanation);
  // What is learnt of the code while the job runs.
  JobStatus::Code& code() { return code_; }
  // Replaces job.json in one step. `outcome` is null until the job is over.
  void save(const Roster& roster, const Outcome* outcome);
  // Frees the disk space that was reserved for the outcome, in case the disk has filled up.
  void make_room();
  // What `save` would write.
  JobStatus status(const Roster& roster, const Outcome* outcome) const;

 private:
  // Logs worker_`what`, or controller_`what`.
  void log_process_event(const Roster& roster, const Roster::Process& process,
                         const std::string& what, std::vector<Field> fields);

  std::shared_ptr<LogWriter> writer_;
  const JobSpec& job_;
  std::string started_at_;
  JobStatus::Code code_;
  std::shared_ptr<Fd> reserve_;  // for tasks of the writer
  AttemptHistory history_;
};

}  // namespace platoon::launcher
