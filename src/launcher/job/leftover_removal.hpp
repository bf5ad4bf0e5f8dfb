#pragma once

// Has a new agent kill what is left of the job on a host whose link has ended. If that host's agent
// and keeper were killed together, nobody else would.

#include <list>
#include <optional>
#include <string>

#include "launcher/hosts/host_set.hpp"

namespace platoon::launcher {

class LeftoverRemoval {
 public:
  LeftoverRemoval(Connector& connector, std::string job_id)
      : connector_(connector), job_id_(std::move(job_id)) {}

  // Tries once, and for a few seconds. A host that cannot be reached is passed over in silence.
  void begin(HostId id, const config::Host& host);
  // Calls back once no removal is under way, which may be at once.
  void when_done(Callback callback);

 private:
  struct Removal {
    explicit Removal(EventLoop& loop) : timer(loop) {}
    std::optional<HostSet> hosts;
    PendingRequest request;
    Timer timer;
  };

  void end_after(Clock::duration delay, std::list<Removal>::iterator removal);

  Connector& connector_;
  std::string job_id_;
  std::list<Removal> removals_;
  Callback on_done_;
};

}  // namespace platoon::launcher
