#pragma once

// The exit codes of Platoon's commands. Scripts rely on them; docs/jobs.md lists them.

namespace platoon::launcher {

enum ExitCode : int {
  kSuccess = 0,
  kWorkerFailed = 1,
  kBadInput = 2,
  kSystemFailed = 3,
  kOtherFailure = 4,
};

}  // namespace platoon::launcher
