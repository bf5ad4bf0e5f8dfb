#pragma once

// Has the agents probe each other and the launcher, until a NetworkSearch is settled. A `member` is
// a place in the survey's list of hosts.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/hosts/network/search.hpp"
#include "link/ports.hpp"
#include "link/probe_listener.hpp"

namespace platoon::launcher {

class NetworkSurvey {
 public:
  struct Member {
    HostId host;
    HostNetwork network;
  };

  // One of the callbacks runs, from the loop. It may destroy the survey.
  struct Options {
    bool tries_every_path = false;
    Callback on_done;
    std::function<void(HostId, const Problem&)> on_failure;  // that host could not take part
  };

  NetworkSurvey(Connector& connector, HostSet& hosts, std::vector<Member> members, Options options);

  const NetworkSearch& search() const { return search_; }
  const link::PortClaimed& ports_of(int member) const { return ports_[member]; }
  // With --ports, the launcher's port that the hosts have probed. The controller reuses it.
  link::ClaimedPort take_launcher_port() { return std::move(launcher_port_); }

  // Why the other hosts cannot reach `member`.
  Problem explain_unreachable(int member) const;

 private:
  void take_port(int member, const Result<link::PortClaimed>& claimed);
  void open_probe_listener();
  void start_probes();
  void take_probe(int path, const Result<link::Probed>& probed);
  void check();
  void finish(Callback report);
  void fail(int member, const Problem& problem);
  std::string describe(const NetworkSearch::Path& path) const;

  Connector& connector_;
  HostSet& hosts_;
  std::vector<Member> members_;
  Options options_;
  StartupProgress::Step step_;
  NetworkSearch search_;
  std::vector<PendingRequest> requests_;
  std::vector<link::PortClaimed> ports_;
  std::size_t listening_ = 0;
  link::ClaimedPort launcher_port_;
  std::optional<link::ProbeListener> probe_listener_;
  Timer timer_;
};

}  // namespace platoon::launcher
