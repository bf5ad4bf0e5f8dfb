#pragma once

// Runs a job: connects to its hosts, starts and restarts its workers, and reports how it ended.

#include <map>
#include <optional>
#include <string>

#include "launcher/exit_code.hpp"
#include "launcher/hosts/connector.hpp"
#include "launcher/ids.hpp"
#include "launcher/job/job_spec.hpp"

namespace platoon::launcher {

// What a queue knows of a job that it starts.
struct QueuedStart {
  std::string log_folder;
  // The GPUs of the hosts, as just listed. Asking again would keep them idle for longer.
  std::map<HostId, link::Inventory> inventories;
  // Whether the queue takes the job back if its hosts keep it from starting: by lacking what it
  // needs, or in any other way.
  bool returns_on_lack = false;
  bool returns_on_fault = false;

  static auto fields(auto& self) {
    return std::tie(self.log_folder, self.inventories, self.returns_on_lack, self.returns_on_fault);
  }
};

struct Handover {
  QueuedStart start;
  Fd socket;  // see StatusServer::listen; none for a sweep's run
};

struct JobEnd {
  ExitCode code = kOtherFailure;
  // Not empty: the job has neither started nor ended, and goes back to its queue.
  std::map<HostId, Problem> obstacles;
};

// Whether `problem` will last until the user acts, though other hosts may not have it.
inline bool is_lasting(const Problem& problem) {
  return problem.is_lack() || problem.code == Problem::Code::sync_failed;
}

// Runs the loop until the job is over. Throws std::runtime_error if it cannot be set up.
JobEnd run_job(EventLoop& loop, Children& children, Console& console, const JobSpec& job,
               Connector::Carrier carrier = {}, std::optional<Handover> handover = std::nullopt);

}  // namespace platoon::launcher
