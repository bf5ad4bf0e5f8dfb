#pragma once

// The agent's answers to the requests of link/health.hpp.

#include <string>
#include <vector>

#include "agent/health/xid_log.hpp"
#include "agent/services/services.hpp"

namespace platoon::agent {

class HealthService {
 public:
  // `job` and `worker` are the agent's, and are read at each request.
  HealthService(EventLoop& loop, Children& children, const link::Prepare& job,
                const SpawnRequest& worker)
      : children_(children), job_(job), worker_(worker), tools_(loop, children), timeout_(loop) {}

  void serve(const link::CheckGpus& request, const SendReply& reply);
  // It gets no reply if another RunHealthCheck comes first.
  void serve(const link::RunHealthCheck& request, const SendReply& reply);
  void publish(const link::PublishExclusion& exclusion);
  void note_start(const link::Start& start);

 private:
  Children& children_;
  const link::Prepare& job_;
  const SpawnRequest& worker_;
  ToolRunner tools_;
  XidLog xid_log_;
  Child command_;
  Timer timeout_;
  std::vector<Fd> exclusion_;
};

}  // namespace platoon::agent
