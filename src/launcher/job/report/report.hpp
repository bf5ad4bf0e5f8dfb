#pragma once

// Writes the messages that tell the user how an attempt or a job has ended.

#include <functional>
#include <string>
#include <vector>

#include "launcher/job/outcome.hpp"
#include "launcher/job/report/output_tail.hpp"
#include "launcher/job/roster.hpp"

namespace platoon::launcher {

// "rank 3 on lisa1 (cuda0) exited with code 1" or "lisa1: ...".
std::string describe(const Failure& failure, const Roster& roster);

// The notice that a running attempt is being stopped. The root cause is not known yet.
std::string stop_notice(const Outcome& outcome, const Roster& roster);

// Why an attempt failed, for the report and job.json alike.
struct Explanation {
  std::string cause;
  std::vector<std::string> last_lines;
  std::vector<std::string> hints;
  std::vector<std::string> others;  // how the other processes stood or ended, by ranges of ranks
  std::string log;                  // within the job's log folder; empty if no process is quoted
  bool is_elsewhere = false;        // the cause seems to be among another launcher's workers
};

using OutputOf = std::function<FinalOutput(ProcessId)>;

// `failures` is not empty.
Explanation explain(const std::vector<Failure>& failures, const Roster& roster,
                    const OutputOf& output_of);

// `subject` is what has failed: "the job" or "attempt 0".
std::string failure_report(const std::string& subject, const Explanation& explanation,
                           const std::string& log_folder);

// The job's last message; empty after success. `explanation` is used only if the outcome has
// failures.
std::string final_report(const Outcome& outcome, const Roster& roster,
                         const Explanation& explanation, const std::string& log_folder);

}  // namespace platoon::launcher
