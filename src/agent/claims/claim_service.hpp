#pragma once

// Takes and publishes this agent's claims, and follows everybody's. No other process has to answer
// for any of it, so one that is frozen delays nobody.

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/claims/claim_names.hpp"
#include "base/event_loop.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

class ClaimService {
 public:
  explicit ClaimService(EventLoop& loop) : loop_(loop) {}

  // Takes all of the GPUs or none. Throws std::system_error.
  link::GpusClaimed claim(const link::ClaimGpus& request);
  void release(const std::string& job);
  // The sockets that make up a job's claim. It lasts while any process has them open.
  std::vector<int> sockets_of(const std::string& job);

  // Replaces the waiting jobs that this agent publishes. Throws std::system_error.
  void announce(const std::vector<link::Waiter>& waiters);

  // Calls `on_change` at once, and whenever the host's claims have changed.
  void subscribe(std::function<void(const link::Claims&)> on_change);
  // The host's claims. A subscriber hears of any change first.
  link::Claims current() { return look(list_claim_names()); }

 private:
  using Sockets = std::map<std::string, Fd>;  // by name

  link::Claims look(const ClaimNames& names);
  void follow(const ClaimNames& names);
  void look_soon();
  link::Claims tell_subscribers();

  EventLoop& loop_;
  const std::string nonce_ = random_id(6);
  std::map<std::string, Sockets> claims_;  // by job
  Sockets waiters_;

  std::function<void(const link::Claims&)> on_change_;
  std::optional<link::Claims> reported_;
  std::optional<Listener> subscription_;
  // A connection to each name, which is never accepted. The kernel resets it when the name goes.
  std::map<std::string, AsyncFd> followed_;
  Timer next_look_{loop_};
};

}  // namespace platoon::agent
