#pragma once

// How a job has ended, and the failures that led there.

#include <chrono>
#include <optional>
#include <vector>

#include "base/problem.hpp"
#include "base/process.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/ids.hpp"

namespace platoon::launcher {

// A problem, and where in the job it arose.
struct Failure {
  // For a process, the text is empty unless there is more to say than `status`.
  Problem problem;
  std::optional<HostId> host;  // none if it concerns the job as a whole
  std::optional<ProcessId> process;
  ExitStatus status;
  std::chrono::steady_clock::time_point noticed_at;  // of a stall
  std::optional<ProcessId> awaited;  // of a stall or a timeout: the rank that the others waited for

  bool is(Problem::Code code) const { return problem.code == code; }
  bool is_hang() const {
    return is(Problem::Code::stalled) || is(Problem::Code::collective_timeout);
  }
};

struct Outcome {
  int attempt = -1;  // the latest whose workers were started
  // That attempt's failures: the root cause, then the others in the order reported.
  std::vector<Failure> failures;
  // What kept the next attempt, or the first, from starting.
  std::vector<Failure> obstacles;
  int signal = 0;           // the first that the launcher got
  std::string stop_reason;  // why that came, if it is known
  ExitCode exit_code = kSuccess;
};

}  // namespace platoon::launcher
