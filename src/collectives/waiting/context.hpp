#pragma once

// The state that all groups of one Engine share: the job, shared memory, the network and the
// Waiter.

#include <memory>
#include <utility>

#include "collectives/common/job_handle.hpp"
#include "collectives/common/rank_map.hpp"
#include "collectives/common/tuning.hpp"
#include "collectives/shm/heap.hpp"
#include "collectives/shm/host_page.hpp"
#include "collectives/ucx/network.hpp"
#include "collectives/waiting/waiter.hpp"

namespace platoon::collectives {

// Only the thread that is driving the Engine may use it, except for methods that say otherwise.
struct EngineContext {
  EngineContext(std::unique_ptr<JobHandle> joined, const Tuning& sizes)
      : job(std::move(joined)),
        tuning(sizes),
        rank_map(*job),
        page(*job, rank_map),
        heap(*job, rank_map),
        network(rank_map.spans_hosts() ? ucx::open_network(*job) : nullptr),
        waiter(*job, rank_map, page, network.get(), tuning) {}

  const std::unique_ptr<JobHandle> job;
  const Tuning tuning;
  const RankMap rank_map;
  shm::HostPage page;
  shm::Heap heap;
  // Null if the job has one host, and after the worker is closed.
  std::unique_ptr<ucx::Network> network;
  Waiter waiter;
};

}  // namespace platoon::collectives
