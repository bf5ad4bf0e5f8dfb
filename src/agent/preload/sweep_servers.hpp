#pragma once

// The fork servers that a queue's agent holds, one for each sweep with --preload. Launches with
// --linger count as a sweep's runs here. A worker must be below its run's own agent, so such a
// server forks the run's keeper, its agent and a server for that agent, and the first two then
// become platoon-agent. The queue's agent knows nothing of a job, so the runs' agents tell it what
// to start and what to import.

#include <list>
#include <map>
#include <string>

#include "agent/preload/fork_server.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

// From a run's agent to the queue's, in a memory file.
struct ServerAdvice {
  ServerSpec spec;
  std::int64_t host_timeout_ms = 0;
  std::vector<std::string> learned;
  std::string unlearned;
  bool is_stale = false;  // the server did not suit this run
  static auto fields(auto& self) {
    return std::tie(self.spec, self.host_timeout_ms, self.learned, self.unlearned, self.is_stale);
  }
};

class SweepServers {
 public:
  SweepServers(EventLoop& loop, Children& children) : loop_(loop), children_(children) {}

  // The socket for the advice of one run, which counts as running until this has been closed.
  Fd connect(const link::SharedServer& wanted);
  // Forks a keeper with these streams and `socket`. Null, with no callback, if there is no server.
  ForkServer::Pending fork_agent(const std::string& sweep, const Fd& link, const Fd& error,
                                 const Fd& socket, std::function<void(ExitStatus)> on_exit,
                                 std::function<void(Child)> on_done);
  // Why the sweep's runs need not try a server of their own; empty if they should.
  std::string why_unfit(const std::string& sweep) const;

 private:
  struct Sweep {
    explicit Sweep(EventLoop& loop) : idle(loop) {}

    std::optional<ForkServer> server;
    std::chrono::milliseconds host_timeout{};
    std::chrono::milliseconds linger{};
    std::list<AsyncFd> runs;
    Timer idle;
  };

  void watch(const std::string& id, std::list<AsyncFd>::iterator run);
  void take(Sweep& sweep, const ServerAdvice& advice);

  EventLoop& loop_;
  Children& children_;
  std::map<std::string, Sweep> sweeps_;
  Fd program_;
  Fd folder_;
};

}  // namespace platoon::agent
