#pragma once

// Makes known what happens to a running job: on the console, in events.jsonl, and to the command of
// --notify. It decides nothing.

#include <set>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/report/report.hpp"
#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

class JobNotices {
 public:
  // The arguments outlive this. `roster` is that of the latest attempt.
  JobNotices(const Connector& connector, Console& console, const HostSet& hosts, JobRecord& record,
             LogWriter& log_folder, const Roster& roster)
      : connector_(connector),
        console_(console),
        hosts_(hosts),
        record_(record),
        log_folder_(log_folder),
        roster_(roster) {}

  void host_silent(HostId host);
  void link_resumed(HostId host, Clock::duration outage);
  void host_left_out(const Failure& failure);
  // Says nothing unless a process may still run on the host.
  void workers_abandoned(HostId host);
  void processes_survived(HostId host, const std::vector<int>& pids);
  // Gives each warning once in a job.
  void files_kept(const std::vector<HostSetup>& members);
  // Warns if the hosts' copies of the code differ.
  void compare_code(const IdVector<HostId, HostSetup>& setups);
  void restart(const Explanation& explanation, Clock::duration backoff);
  // These two only run the command of --notify.
  void hang(const std::string& diagnosis);
  void job_ended(const Outcome& outcome);

 private:
  void run_hook(const char* event, const JobStatus& status, const std::string& detail);

  const Connector& connector_;
  const config::Plan& plan_ = connector_.plan;
  Console& console_;
  const HostSet& hosts_;
  JobRecord& record_;
  LogWriter& log_folder_;
  const Roster& roster_;
  std::set<std::string> kept_warnings_given_;
};

}  // namespace platoon::launcher
