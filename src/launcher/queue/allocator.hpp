#pragma once

// Carries out the scheduler's decisions for all the requests of one process: the queue process, or
// a `platoon run` that waits in the foreground.

#include <map>
#include <set>
#include <vector>

#include "launcher/queue/gpu_request.hpp"

namespace platoon::launcher {

// It must outlive its requests.
class Allocator {
 public:
  Allocator(EventLoop& loop, Children& children, Console& console)
      : loop_(loop), links_(loop, children, console, [this] { wake(); }) {}

  HostLinks& links() { return links_; }

 private:
  friend class GpuRequest;
  friend class Grant;

  struct LaunchOrder {
    bool operator()(const GpuRequest* one, const GpuRequest* other) const;
  };
  using Requests = std::set<GpuRequest*, LaunchOrder>;

  // Call it whenever a request's runs, grants, hold or acceptance have changed.
  void update(GpuRequest& request);
  void remove(GpuRequest& request);
  // Decides anew, once the changes that have come together are all in.
  void wake();
  // After a claim that another queue has won, and after one that this has.
  void back_off();
  void note_claim_won();

  void schedule();
  // The waiting requests that a decision needs. Of equal ones only the first can start, so those
  // far behind it cost nothing.
  Requests first_waiting() const;
  // Returns false if it has to wait for a listing.
  bool grant_all(bool on_cpus);
  HostStates host_states(bool on_cpus);

  EventLoop& loop_;
  HostLinks links_;
  std::map<std::string_view, GpuRequest*> requests_;  // by id
  Requests unaccepted_;
  std::map<std::string, Requests> waiting_;  // by GpuRequest::kind_
  Requests granted_;                         // those that have grants
  int races_lost_ = 0;                       // in a row
  Timer wake_timer_{loop_};
  Timer tick_timer_{loop_};
};

}  // namespace platoon::launcher
