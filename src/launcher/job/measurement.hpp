#pragma once

// Asks the agents what the job's processes are using, for `platoon ps` and the job's samples.

#include <functional>
#include <memory>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/watch/protocol.hpp"

namespace platoon::launcher {

struct Usage {
  watch::Readings readings;
  std::map<int, std::int64_t> cpu_ms;  // of each process that has a reading, since its start
};

class Measurement {
 public:
  using OnDone = std::function<void(const Usage&)>;

  Measurement(HostSet& hosts, const Roster& roster) : hosts_(hosts), roster_(roster) {}

  // Callers that ask while a measurement is under way share its result.
  [[nodiscard]] PendingRequest ask(const link::Measure& measure, OnDone on_done);

 private:
  Usage usage_of(const Results<link::Measured>& results) const;

  HostSet& hosts_;
  const Roster& roster_;
  PendingRequest request_;
  std::vector<std::weak_ptr<OnDone>> callers_;
};

}  // namespace platoon::launcher
