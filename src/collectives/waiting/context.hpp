#pragma once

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

// What all the groups of one worker use. It belongs to whichever thread drives the Engine.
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
  // Null where the job has one host, and once the worker is closed.
  std::unique_ptr<ucx::Network> network;
  Waiter waiter;
};

}  // namespace platoon::collectives
