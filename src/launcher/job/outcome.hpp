#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "launcher/exit_code.hpp"

namespace platoon::launcher {

struct Failure {
  enum class Kind {
    process,   // `rank`, a worker or the user's controller, ended with `status`, or did `message`
    stall,     // nothing happened for the stall timeout
    lacking,   // `host` lacks the folder, the program or a device; or the job lacks a rank
    host,      // `host` cannot be reached or used
    pause,     // the launcher did not run for so long that its agents gave up
    launcher,  // the launcher itself cannot go on
  };

  Kind kind = Kind::launcher;
  int host = -1;  // an id, as in Roster::Host
  std::string message;
  int rank = -1;
  ExitStatus status;
  std::chrono::steady_clock::time_point noticed_at;  // of a stall
};

struct Outcome {
  int attempt = -1;  // the latest whose workers were started
  // Of that attempt: the cause, then the others in the order heard.
  std::vector<Failure> failures;
  // What kept the next attempt, or the first, from starting.
  std::vector<Failure> obstacles;
  int signal = 0;  // the first that the launcher got
  ExitCode exit_code = kSuccess;
};

}  // namespace platoon::launcher
