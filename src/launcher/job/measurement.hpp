#pragma once

// Asks the agents what the job's processes are using, for `platoon ps`.

#include <functional>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/watch/protocol.hpp"

namespace platoon::launcher {

class Measurement {
 public:
  using OnDone = std::function<void(const watch::Readings&)>;

  Measurement(HostSet& hosts, const Roster& roster) : hosts_(hosts), roster_(roster) {}

  // Callers that ask while a measurement is under way share its result.
  void ask(const link::Measure& measure, OnDone on_done);

 private:
  watch::Readings readings_of(const Results<link::Measured>& results) const;

  HostSet& hosts_;
  const Roster& roster_;
  PendingRequest request_;
  std::vector<OnDone> callers_;
};

}  // namespace platoon::launcher
