#pragma once

// The agents of a queue's jobs. The queue's own agent starts them, and carries their links in
// tunnels of its own, so that any number of jobs need one login.

#include <functional>
#include <map>

#include "agent/preload/sweep_servers.hpp"
#include "base/children.hpp"
#include "link/tunnels.hpp"

namespace platoon::agent {

class CarriedAgents {
 public:
  CarriedAgents(EventLoop& loop, Children& children, link::Tunnels& tunnels)
      : children_(children), tunnels_(tunnels), servers_(loop, children) {}

  // Throws std::system_error.
  void start(const link::RunAgent& run, const std::function<void(link::Reply::Body)>& reply);
  // Ends every link, which makes each agent stop its workers. Calls back when all have exited,
  // which may be at once.
  void close_all(Callback on_done);
  bool empty() const { return running_.empty(); }

 private:
  struct Carried {
    link::RunAgent run;
    std::function<void(link::Reply::Body)> reply;
    // The agent's ends of these two, until it has been started.
    Fd link;
    Fd queue_socket;
    Fd error;  // what a forked agent has said
    ForkServer::Pending fork;
    Child child;
  };

  void forked(std::uint32_t tunnel, Child child);
  void spawn_agent(Carried& agent);
  void ended(std::uint32_t tunnel, const ToolResult& result);

  Children& children_;
  link::Tunnels& tunnels_;
  SweepServers servers_;
  std::map<std::uint32_t, Carried> running_;  // by tunnel
  Callback on_done_;
};

}  // namespace platoon::agent
