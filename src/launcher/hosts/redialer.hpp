#pragma once

// Logs in to a host again and again while its link is broken or silent, until a login finds the
// agent of that link. It does not wait for TCP, whose next try can come long after an outage ends.

#include <list>
#include <memory>

#include "launcher/hosts/host_connection.hpp"

namespace platoon::launcher {

class Redialer {
 public:
  // Handlers run from the loop, and may destroy the Redialer.
  struct Handlers {
    // The connection's agent waits for HandOver. Its handlers must be replaced.
    std::function<void(std::unique_ptr<HostConnection>)> on_found;
    // Trying again would not help: the agent has gone, or the login is refused.
    std::function<void(const Problem&, bool has_agent_gone)> on_hopeless;
  };

  struct Target {
    config::Host host;
    std::string own_name;  // as its agent has told; a name may stand for several machines
    link::FindAgent request;
    Clock::duration login_time{};  // of the first
  };

  Redialer(Connector& connector, Target target, HostConnection::Purpose purpose, Handlers handlers);

  // Why the latest login that has ended has failed.
  const std::optional<Problem>& problem() const { return problem_; }

 private:
  struct Dial {
    std::unique_ptr<HostConnection> connection;
    Clock::time_point expires_at;
  };
  using DialPlace = std::list<Dial>::iterator;

  void dial();
  void receive(DialPlace dial, const link::ToLauncher& message);
  void give_up(const Problem& problem, bool has_agent_gone);

  Connector& connector_;
  Target target_;
  HostConnection::Purpose purpose_;
  Handlers handlers_;
  std::shared_ptr<void> questions_allowed_;
  std::list<Dial> dials_;
  unsigned dialled_ = 0;
  Clock::time_point next_dial_at_;
  std::optional<Problem> problem_;
  Timer timer_;
};

}  // namespace platoon::launcher
