#pragma once

#include <functional>
#include <set>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/watch/protocol.hpp"

namespace platoon::launcher {

// Gathers the agents' readings for `platoon ps`. A `host` is an id.
class Measurement {
 public:
  using OnDone = std::function<void(const watch::Readings&)>;

  // `roster` must outlive it.
  Measurement(EventLoop& loop, const Roster& roster,
              std::function<void(int host, const link::ToAgent&)> send);

  // Whoever asks while one is under way shares its result.
  void ask(const link::Measure& measure, OnDone on_done);
  void receive(int host, const link::Measured& measured);
  // It has no process left to tell of.
  void excuse(int host);

 private:
  void finish();

  const Roster& roster_;
  std::function<void(int host, const link::ToAgent&)> send_;
  Timer patience_;
  std::set<int> awaited_hosts_;
  std::vector<OnDone> askers_;
  watch::Readings readings_;
};

}  // namespace platoon::launcher
