#pragma once

// Runs the command of --notify. Nothing waits for it, and its output goes to notify.log. A
// disk that blocks does not keep it from running.

#include <string>

#include "base/children.hpp"
#include "launcher/job/logs/log_writer.hpp"
#include "launcher/watch/job_status.hpp"

namespace platoon::launcher {

struct NotifyHook {
  std::string command;  // empty: none
  Environment environment;
  std::string folder;  // empty: this process's
};

// `event` is "job_ended", "restart" or "hang". `detail` may be empty.
void notify(Children& children, const NotifyHook& hook, LogWriter& logs, const JobStatus& job,
            const std::string& event, const std::string& detail);

}  // namespace platoon::launcher
