#pragma once

// The JobMachine's view of its hosts: the state of each, and which of them make up an attempt.

#include <array>
#include <optional>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/job/outcome.hpp"

namespace platoon::launcher {

class HostPool {
 public:
  struct Sizes {
    int hosts = 1;
    int spares = 0;               // the last of `hosts`
    int min_hosts = 0;            // 0: all but the spares
    bool has_controller = false;  // it has an agent of its own, whose id follows those of the hosts

    std::optional<HostId> controller_host() const {
      return has_controller ? std::optional(HostId{hosts}) : std::nullopt;
    }
  };

  // An unfit host has failed a check. It keeps its agent, so that it can be checked again.
  enum class State { connecting, preparing, checking, unfit, ready, running, closing, gone };
  struct Host {
    State state = State::connecting;  // set by `move`
    Clock::time_point connected_at;
    Clock::time_point drop_at = Clock::time_point::max();
    // Until this time, the next attempt waits for the host even if it has no agent.
    Clock::time_point awaited_until = Clock::time_point::max();
    std::optional<Failure> problem;  // the latest, until it is ready again
    // Why it is suspect: an attempt takes it only if the other hosts are too few.
    std::optional<Problem> doubt;
    bool keeps_failing = false;  // suspect as well
    bool has_checks = false;
    Clock::time_point checked_at;
    Clock::time_point replays_until;  // what it says until then may be older
    int processes = 0;
    bool warned_of_absence = false;

    bool is_suspect() const { return doubt || keeps_failing; }
  };

  explicit HostPool(const Sizes& sizes);

  std::vector<HostId> ids() const { return hosts_.ids(); }
  Host& operator[](HostId host) { return hosts_[host]; }
  const Host& operator[](HostId host) const { return hosts_[host]; }
  void move(HostId host, State state);
  int count(State state) const { return counts_[static_cast<int>(state)]; }
  std::vector<HostId> in(State state) const;

  // The workers' hosts, in rank order.
  const std::vector<HostId>& members() const { return members_; }
  // The members, and the controller's host if there is one.
  std::vector<HostId> participants() const;
  // Whether an attempt could start with the hosts that are ready.
  bool has_enough() const;
  // The same, if the hosts that were fit before pass the checks that are under way.
  bool expects_enough() const;

  enum class Choice { wait, chosen, too_few };
  // Members that are ready keep their place, and other hosts take the places of the rest. Suspect
  // hosts take part only if the others are too few, and then fill every place that is left.
  Choice choose_members(Clock::time_point now, bool is_restart);

 private:
  bool is_awaited(HostId id, Clock::time_point now) const;
  int wanted() const { return sizes_.hosts - sizes_.spares; }
  int fewest() const { return sizes_.min_hosts > 0 ? sizes_.min_hosts : wanted(); }
  std::vector<HostId> fill_places(const std::vector<HostId>& candidates) const;

  Sizes sizes_;
  IdVector<HostId, Host> hosts_;
  std::array<int, static_cast<int>(State::gone) + 1> counts_{};
  std::vector<HostId> members_;
};

}  // namespace platoon::launcher
