#pragma once

#include <cstdint>

#include "base/event_loop.hpp"
#include "link/observations.hpp"

namespace platoon::agent {

// Watches the resources whose lack kills a worker without a word.
class HostGauges {
 public:
  explicit HostGauges(EventLoop& loop);

  link::Circumstances read() const;

 private:
  void sample();

  // The kernel counts for the whole host, so only a rise since the last sample but one is news.
  std::uint64_t older_oom_kills_;
  std::uint64_t newer_oom_kills_;
  Timer timer_;
};

}  // namespace platoon::agent
