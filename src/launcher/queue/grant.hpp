#pragma once

// The GPUs that a queue has reserved for one run, from the first claim until the run is over.

#include "launcher/queue/gpu_request.hpp"

namespace platoon::launcher {

class Grant {
 public:
  // Claims all the shares or none. The request hears of the result from the loop.
  Grant(GpuRequest& request, PendingRun pending, Shares granted);
  Grant(const Grant&) = delete;
  ~Grant();

  bool is_complete() const { return is_complete_; }
  bool is_empty() const;
  // The claim on one of its hosts.
  link::Holder holder_of(const GpuKeys& gpus) const { return {who_, since_ms_, gpus}; }

  // `job` with the hosts and devices of this grant.
  JobSpec narrow(JobSpec job) const;
  QueuedStart start_in(const std::string& log_folder) const;
  // These are about the hosts of the narrowed job.
  std::vector<HostId> host_ids() const { return hosts_.ids(); }
  RequestedHost& host(HostId id) const { return *hosts_[id]; }
  HostLink& link_to(const std::string& identity) const;
  std::map<std::string, std::string> connections() const;  // by identity

  const PendingRun run;
  const Shares shares;

 private:
  void note_claim(bool is_granted);

  GpuRequest& request_;
  link::Claimant who_;
  const std::int64_t since_ms_ = link::unix_milliseconds();
  IdVector<HostId, RequestedHost*> hosts_;
  // These two are as they were when the shares were chosen.
  std::map<HostId, HostOffer> offers_;
  std::map<HostId, link::Inventory> inventories_;
  std::vector<PendingRequest> claims_;
  std::size_t claims_granted_ = 0;
  Timer timer_;
  bool is_complete_ = false;
};

}  // namespace platoon::launcher
