#include "launcher/job/start/snapshot_start.hpp"

#include "link/project_paths.hpp"

namespace platoon::launcher {

link::OpenCopy open_copy_request(const JobSpec& job, const HostSetup& host,
                                 link::Prepare& prepare) {
  link::OpenCopy request{job.code.snapshot.value(),
                         job.run ? run_id(job.code.copy, job.run->number) : job.code.copy};
  for (const char* name : {"HOME", "XDG_STATE_HOME"}) {
    request.environment[name] = value_of(host.environment, name);
  }
  link::ProjectSnapshot& snapshot = request.snapshot;
  if (host.role == Role::controller) {
    snapshot.host_project = snapshot.project;
  } else {
    prepare.folder = link::child_path(snapshot.host_project, snapshot.subfolder);
  }
  // Every host has the same code, and the launcher's folder may rightly have other.
  prepare.digest_code = false;
  return request;
}

}  // namespace platoon::launcher
