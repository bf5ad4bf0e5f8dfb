#pragma once

// A job as `platoon ps`, `logs`, `attach` and `stop` see it: its status, and what they can add from
// the user's list of jobs, the log files and the agents' readings.

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "launcher/watch/job_status.hpp"
#include "launcher/watch/protocol.hpp"

namespace platoon::launcher::watch {

struct ProcessView : JobStatus::Process {
  std::string host;
  std::string state;
  std::optional<Reading> reading;
  std::optional<std::chrono::duration<double>> silence;  // none if it has printed nothing
  std::string straggles;                                 // why; empty if it does not
  WaitProfile profile;                                   // from its sampled stacks
};

// Its `state` can also be one that job.json never has, such as "lost" or "stopping".
struct JobView : JobStatus {
  std::string folder;
  std::optional<std::chrono::system_clock::time_point> alive_at;  // as last known
  bool is_elsewhere = false;  // its launcher is on another host, so `state` is unconfirmed
  bool is_reached = false;    // its launcher is on another host, and has answered from there
  std::string other_user;     // whose job it is, if it has not ended and is not this user's
  std::vector<ProcessView> processes;  // from `observe`: by rank, and then the controller

  // Whether it runs where this user cannot ask it anything, so that its logs are all there is.
  bool is_out_of_reach() const { return is_elsewhere || !other_user.empty(); }
  bool is_over() const {
    // A run that never started has no exit.
    return exit().is_known() || state == "lost" || (run && outcome);
  }
};

// Lists the job's processes, each with its state, its reading and the age of its logs, and marks
// the stragglers. `readings` is empty if no job process was there to take them.
void observe(JobView& job, const std::optional<Readings>& readings, const Waits& waits = {});

}  // namespace platoon::launcher::watch
