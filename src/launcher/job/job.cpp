#include "launcher/job/job.hpp"

#include "launcher/job/driver/job_driver.hpp"
#include "launcher/job/start/open_files.hpp"

namespace platoon::launcher {

JobEnd run_job(EventLoop& loop, Children& children, Console& console, const JobSpec& job,
               Connector::Carrier carrier, std::optional<Handover> handover) {
  if (const auto shortage = check_launcher_files(std::ssize(job.plan.hosts), 0)) {
    throw ProblemError(*shortage);
  }
  return JobDriver(loop, children, console, job, std::move(carrier), std::move(handover)).run();
}

}  // namespace platoon::launcher
