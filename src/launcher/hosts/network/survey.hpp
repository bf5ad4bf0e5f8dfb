#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "config/plan.hpp"
#include "launcher/hosts/network/search.hpp"
#include "link/beacon.hpp"
#include "link/ports.hpp"
#include "link/services.hpp"

namespace platoon::launcher {

// Has the agents probe each other and the launcher, until a NetworkSearch is settled. A `member` is
// a place in the list of hosts.
class NetworkSurvey {
 public:
  struct Member {
    std::string name;
    HostNetwork network;
  };

  struct Options {
    int round = 0;
    bool tries_every_path = false;
    std::function<void(int member, link::ServiceRequest)> send;
    Callback on_done;  // runs from the loop, and may destroy the survey
  };

  NetworkSurvey(EventLoop& loop, const config::Plan& plan, std::vector<Member> members,
                Options options);

  // Ignores what is not for this survey. Throws wire::Malformed.
  void receive(int member, const link::ServiceReply& reply);

  const NetworkSearch& search() const { return search_; }
  const link::PortClaimed& ports_of(int member) const { return ports_[member]; }
  // With --ports, the one at which the hosts have tried the launcher.
  link::ClaimedPort take_launcher_port() { return std::move(launcher_port_); }

  // "h2 cannot reach h1 at 10.0.0.1 port 20123 (eth0): no answer".
  std::string describe(const NetworkSearch::Path& path) const;
  // Why the hosts do not meet at `member`, and what to do.
  std::string explain_stranded(int member) const;

 private:
  void open_beacon();
  void start_probes();
  void check();
  void finish();

  EventLoop& loop_;
  const config::Plan& plan_;
  std::vector<Member> members_;
  Options options_;
  NetworkSearch search_;
  std::vector<link::PortClaimed> ports_;
  std::size_t listening_ = 0;
  link::ClaimedPort launcher_port_;
  std::optional<link::Beacon> beacon_;
  Timer timer_;
  bool is_over_ = false;
};

}  // namespace platoon::launcher
