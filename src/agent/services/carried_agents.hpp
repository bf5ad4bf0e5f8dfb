#pragma once

// The agents of a queue's jobs. The queue's own agent starts them, and carries their links in
// tunnels of its own, so that any number of jobs need one login.

#include <functional>
#include <map>

#include "base/children.hpp"
#include "link/tunnels.hpp"

namespace platoon::agent {

class CarriedAgents {
 public:
  CarriedAgents(Children& children, link::Tunnels& tunnels)
      : children_(children), tunnels_(tunnels) {}

  // Throws std::system_error.
  void start(const link::RunAgent& run, const std::function<void(link::Reply::Body)>& reply);
  // Ends every link, which makes each agent stop its workers. Calls back when all have exited,
  // which may be at once.
  void close_all(Callback on_done);
  bool empty() const { return running_.empty(); }

 private:
  Children& children_;
  link::Tunnels& tunnels_;
  std::map<std::uint32_t, Child> running_;  // by tunnel
  Callback on_done_;
};

}  // namespace platoon::agent
