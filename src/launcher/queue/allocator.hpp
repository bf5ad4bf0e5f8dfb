#pragma once

// Carries out the scheduler's decisions for all the requests of one process: the queue process, or
// a `platoon run` that waits in the foreground.

#include <vector>

#include "launcher/queue/gpu_request.hpp"

namespace platoon::launcher {

// It must outlive its requests.
class Allocator {
 public:
  Allocator(EventLoop& loop, Children& children, Console& console)
      : loop_(loop), links_(loop, children, console, [this] { wake(); }) {}

 private:
  friend class GpuRequest;
  friend class Grant;

  void add(GpuRequest& request);
  void remove(GpuRequest& request);
  // Decides anew, once the changes that have come together are all in.
  void wake();
  // After a claim that another queue has won.
  void back_off();

  void schedule();
  // Returns false if it has to wait for a listing.
  bool grant_all(bool on_cpus);
  HostStates host_states(bool on_cpus);

  EventLoop& loop_;
  HostLinks links_;
  std::vector<GpuRequest*> requests_;  // in the order of their launch
  Timer wake_timer_{loop_};
  Timer tick_timer_{loop_};
};

}  // namespace platoon::launcher
