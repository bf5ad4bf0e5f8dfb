#include "launcher/commands/internal_processes.hpp"

#include <unistd.h>

#include "launcher/commands/common.hpp"
#include "launcher/commands/doctor/test_job.hpp"
#include "launcher/commands/launching.hpp"
#include "launcher/hosts/transports/helper_socket.hpp"
#include "launcher/queue/queue_process.hpp"
#include "launcher/queue/queue_protocol.hpp"
#include "launcher/queue/run_process.hpp"
#include "launcher/slurm/slurm_job.hpp"
#include "launcher/watch/slurm/slurm_jobs_view.hpp"

namespace platoon::launcher {

std::optional<int> run_as_internal_process(const std::vector<std::string>& arguments) {
  if (arguments.size() == 1 && arguments[0] == kQueueProcessRequest)
    return reporting_errors(queue_process_main);
  // Not `exit`, as in the job process that a front end forks.
  if (arguments.size() == 1 && arguments[0] == kRunProcessRequest)
    ::_exit(reporting_errors(run_process_main));
  if (arguments.size() == 4 && arguments[0] == kSlurmJobRequest) {
    ::_exit(reporting_errors([&] {
      return slurm_job_main({arguments[1], arguments[2]}, arguments[3]);
    }));
  }
  if (arguments.size() == 3 && arguments[0] == watch::kSlurmEndRequest)
    return reporting_errors([&] { return slurm_end_main({arguments[1], arguments[2]}); });
  if (arguments.size() == 1 && arguments[0] == doctor::kTestJobRequest)
    return reporting_errors(doctor::test_job_main);
  return run_as_helper(arguments);
}

}  // namespace platoon::launcher
