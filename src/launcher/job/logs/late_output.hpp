#pragma once

// On a slow link, a failed attempt's output may be under way long after its processes have gone.
// The restart does not wait for it, and it goes to that attempt's logs alone. Output keeps its
// order, so all that a host sends before its next Cleared is the earlier attempt's.

#include <deque>
#include <map>
#include <memory>

#include "launcher/hosts/host_set.hpp"
#include "launcher/job/logs/stream_logs.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {

class LateOutput {
 public:
  LateOutput(Console& console, const HostSet& hosts) : console_(console), hosts_(hosts) {}

  void expect(HostId host, int attempt, std::shared_ptr<StreamLogs> logs);
  // Returns whether the message was an earlier attempt's. Throws wire::Malformed.
  bool take(HostId host, const link::ToLauncher& message);
  // The host's link has ended.
  void give_up(HostId host);

 private:
  struct Source {
    int attempt = 0;
    std::shared_ptr<StreamLogs> logs;
    std::uint64_t bytes = 0;
  };

  Console& console_;
  const HostSet& hosts_;
  std::map<HostId, std::deque<Source>> sources_;  // the oldest first
};

}  // namespace platoon::launcher
