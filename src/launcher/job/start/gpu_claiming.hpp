#pragma once

// Claims the GPUs of a host's workers. The job's agent holds the claim until it exits.

#include <functional>
#include <map>
#include <optional>

#include "launcher/hosts/host_set.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

class GpuClaiming {
 public:
  using OnDone = std::function<void(const std::optional<Problem>&)>;

  GpuClaiming(HostSet& hosts, const JobSpec& job) : hosts_(hosts), job_(job) {}

  // If another job has been quicker to take a GPU that must be free, the workers are placed anew.
  // `on_done` may run at once.
  void begin(HostSetup& host, const OnDone& on_done, int tries = 0);
  void cancel(HostId host) { requests_.erase(host); }

 private:
  HostSet& hosts_;
  const JobSpec& job_;
  std::map<HostId, PendingRequest> requests_;
};

}  // namespace platoon::launcher
