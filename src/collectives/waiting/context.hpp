#pragma once

#include <memory>
#include <utility>

#include "collectives/common/job.hpp"
#include "collectives/common/roster.hpp"
#include "collectives/common/tuning.hpp"
#include "collectives/shm/heap.hpp"
#include "collectives/shm/host_page.hpp"
#include "collectives/ucx/network.hpp"
#include "collectives/waiting/waiter.hpp"

namespace platoon::collectives {

// What all the groups of one worker use. It belongs to whichever thread drives the Engine.
struct Context {
  Context(std::unique_ptr<Job> joined, const Tuning& sizes)
      : job(std::move(joined)),
        tuning(sizes),
        roster(*job),
        page(*job, roster),
        heap(*job, roster),
        network(roster.spans_hosts() ? ucx::open_network(*job) : nullptr),
        waiter(*job, roster, page, network.get(), tuning) {}

  const std::unique_ptr<Job> job;
  const Tuning tuning;
  const Roster roster;
  shm::HostPage page;
  shm::Heap heap;
  // Null where the job has one host, and once the worker is closed.
  std::unique_ptr<ucx::Network> network;
  Waiter waiter;
};

}  // namespace platoon::collectives
