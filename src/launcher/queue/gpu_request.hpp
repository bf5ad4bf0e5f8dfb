#pragma once

// One job's or sweep's wait for GPUs: what its hosts offer, whether they ever could suffice, and
// the grants that its runs hold.

#include <deque>
#include <list>

#include "launcher/job/job.hpp"
#include "launcher/queue/host_offer.hpp"
#include "launcher/queue/scheduler.hpp"

namespace platoon::launcher {

class Allocator;
class Grant;

// The id of the sweep, if `id` is that of one of its runs.
inline std::string job_of_run(const std::string& id) { return id.substr(0, id.find('.')); }

// A run that has yet to start. A job that is no sweep has one, numbered 0.
struct PendingRun {
  int number = 0;
  int place = 0;  // in the order in which they start
  int tries = 0;
  bool has_tried_all_hosts = false;
};

// One of the hosts that a job may use.
struct RequestedHost {
  const config::Host& config;
  std::shared_ptr<HostLink> link;
  int revision = -1;  // of the link, when `offer` was made
  std::optional<HostOffer> offer;
  // What has kept a run from starting there. The host is passed over for a while.
  std::optional<Problem> obstacle;
  Clock::time_point obstacle_expires_at;

  // Why it cannot be used now. A host that has neither this nor an offer has not answered yet.
  std::optional<Problem> problem() const;
  bool is_usable() const { return offer && !problem(); }
};

class GpuRequest {
 public:
  // They run from the loop, and must not destroy the request.
  struct Handlers {
    // The hosts could supply the job, or may once they are back. Each warning names one that is
    // passed over.
    std::function<void(const std::vector<std::string>& warnings)> on_accepted;
    // They never could. It can follow `on_accepted`, if a host had not answered by then.
    std::function<void(const Problem&)> on_refused;
    std::function<void(Grant&)> on_grant;
    // Every host has answered, and the next run cannot start. It comes again and again.
    Callback on_waiting;
  };

  // `job` and `environment` must outlive it.
  GpuRequest(Allocator& allocator, const JobSpec& job, const Environment& environment,
             const std::vector<int>& runs, Handlers handlers);
  GpuRequest(const GpuRequest&) = delete;
  ~GpuRequest();

  // No run starts while it is held.
  void hold(bool is_held);
  // Gives up the runs that have not been granted, or just that one, and returns their numbers.
  std::vector<int> withdraw(std::optional<int> number = std::nullopt);
  // Ends the grant. With obstacles, by the hosts of the grant's plan, its run waits again.
  void release(Grant& grant, const std::map<HostId, Problem>& obstacles = {});

  bool has_runs_waiting() const { return !pending_.empty(); }
  bool has_runs_left() const { return !pending_.empty() || !grants_.empty(); }
  // In words that follow "it waits for".
  std::string waits_for();

 private:
  friend class Allocator;
  friend class Grant;

  void review();
  void update_offers();
  void judge_feasibility();
  std::vector<std::string> host_problems() const;
  Problem refusal() const;
  bool has_all_answers() const;
  bool is_at_limit() const;
  bool has_link(LinkId id) const;
  // The workers of a job whose queue has died take their grace to stop, and its rerun must wait.
  bool has_predecessor_running() const;
  bool is_candidate() const;
  // Returns false if the hosts' GPUs must first be listed again.
  bool reserve(const Shares& shares);
  void take_back(Grant& grant, PendingRun run);

  Allocator& allocator_;
  const JobSpec& job_;
  const Environment& environment_;
  Handlers handlers_;
  std::vector<RequestedHost> hosts_;
  Candidate candidate_;
  std::string kind_;  // the same for accepted requests that ask for the same GPUs
  std::deque<PendingRun> pending_;
  std::list<Grant> grants_;
  const Clock::time_point made_at_ = Clock::now();
  bool is_accepted_ = false;
  bool is_feasible_ = false;
  bool is_held_ = false;
  bool follows_predecessor_ = false;
};

}  // namespace platoon::launcher
