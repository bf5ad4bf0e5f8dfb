#include "agent/health/health_service.hpp"

#include <algorithm>
#include <csignal>
#include <system_error>

#include "agent/health/exclusions.hpp"
#include "base/text.hpp"

namespace platoon::agent {

// The log is read last, since a GPU may be found lost only when the tool asks for it.
void HealthService::serve(const link::CheckGpus& request, const SendReply& reply) {
  const GpuQuery query{job_.environment, std::chrono::milliseconds(request.timeout_ms)};
  list_gpus(tools_, query, [this, query, reply](const link::Inventory& inventory) {
    xid_log_.read({tools_, query}, [inventory, reply](std::vector<link::Xid> xids) {
      reply(link::GpusChecked{inventory, std::move(xids)});
    });
  });
}

void HealthService::serve(const link::RunHealthCheck& request, const SendReply& reply) {
  SpawnRequest shell{.path = "/bin/sh",
                     .arguments = {"/bin/sh", "-c", request.command},
                     .environment = request.variables,
                     .folder = worker_.folder,
                     .dies_with_parent = true,
                     .limits = worker_.limits};
  shell.environment.insert(worker_.environment.begin(), worker_.environment.end());
  command_.signal_group(SIGKILL);
  command_ = children_.run_tool(std::move(shell), [this, reply](const ToolResult& result) {
    timeout_.cancel();
    if (result.status.succeeded()) return reply(link::HealthCheckEnded{});
    reply(link::HealthCheckEnded{result.status.describe(), join(last_lines_of(result), "\n")});
  });
  const std::string seconds = std::to_string((request.timeout_ms + 999) / 1000);
  timeout_.start(std::chrono::milliseconds(request.timeout_ms), [this, reply, seconds] {
    // It is not waited for: a process that is stuck in a driver outlasts SIGKILL.
    std::exchange(command_, {}).signal_group(SIGKILL);
    reply(link::HealthCheckEnded{"did not end within " + seconds + " s"});
  });
}

void HealthService::publish(const link::PublishExclusion& exclusion) {
  try {
    exclusion_ = publish_exclusion(job_.job_id, exclusion.reason);
  } catch (const std::system_error&) {
    // The job has said why by itself, and must not lose a spare for want of a socket.
    exclusion_.clear();
  }
}

void HealthService::note_start(const link::Start& start) {
  if (start.has_gpus) xid_log_.skip_to_end();
}

}  // namespace platoon::agent
