#include "launcher/queue/allocator.hpp"

#include <algorithm>
#include <random>

#include "launcher/queue/grant.hpp"

namespace platoon::launcher {
namespace {

// For what changes with time alone: a host's pause, a listing's age and a job's patience.
constexpr std::chrono::milliseconds kAllocatorTick{250};

}  // namespace

void Allocator::add(GpuRequest& request) {
  const auto order = [](const GpuRequest* one) {
    return std::tie(one->job_.launched_ms, one->job_.id);
  };
  requests_.insert(std::ranges::upper_bound(requests_, order(&request), {}, order), &request);
  wake();
}

void Allocator::remove(GpuRequest& request) {
  std::erase(requests_, &request);
  wake();
}

void Allocator::wake() {
  if (!wake_timer_.pending()) wake_timer_.start({}, [this] { schedule(); });
}

// At random, or two queues that each get a part of what both want could do so again and again.
void Allocator::back_off() {
  static std::minstd_rand random(std::random_device{}());
  wake_timer_.start(std::chrono::milliseconds(std::uniform_int_distribution(1, 30)(random)),
                    [this] { schedule(); });
}

void Allocator::schedule() {
  const Clock::time_point began_at = Clock::now();
  for (GpuRequest* request : requests_) request->review();
  grant_all(/*on_cpus=*/true);
  if (grant_all(/*on_cpus=*/false)) {
    for (GpuRequest* request : requests_) {
      if (request->is_candidate() && request->has_all_answers()) request->handlers_.on_waiting();
    }
  }
  // However many jobs wait, an idle queue takes no more than a hundredth of a core.
  if (std::ranges::all_of(requests_, [](auto* request) { return request->pending_.empty(); }))
    return;
  tick_timer_.start(std::max<Clock::duration>(kAllocatorTick, 100 * (Clock::now() - began_at)),
                    [this] { wake(); });
}

bool Allocator::grant_all(bool on_cpus) {
  while (true) {
    std::vector<GpuRequest*> requests;
    std::vector<Candidate*> candidates;
    for (GpuRequest* request : requests_) {
      if (!request->is_candidate() || (request->job_.plan.cpu_workers > 0) != on_cpus) continue;
      requests.push_back(request);
      candidates.push_back(&request->candidate_);
    }
    Decision decision;
    if (!candidates.empty())
      decision = decide(host_states(on_cpus), candidates, link::unix_milliseconds());
    if (decision.starts) {
      if (!requests[*decision.starts]->reserve(decision.shares)) return false;
      continue;
    }
    for (const auto& link : links_.all()) {
      if (!on_cpus) link->announce(std::move(decision.waiters[link->id]));
    }
    return true;
  }
}

// Places for workers on CPUs are this queue's own affair, and are not claimed on the hosts.
HostStates Allocator::host_states(bool on_cpus) {
  HostStates states;
  for (const auto& link : links_.all()) {
    states[link->id] = on_cpus ? HostState{} : HostState{link->claims(), link->used_outside()};
  }
  std::set<std::string_view> own_jobs;
  for (const GpuRequest* request : requests_) {
    own_jobs.insert(request->job_.id);
    if ((request->job_.plan.cpu_workers > 0) != on_cpus) continue;
    for (const Grant& grant : request->grants_) {
      for (const auto& [host, gpus] : grant.shares) {
        link::Holder holder = grant.holder_of(gpus);
        std::vector<link::Holder>& holders = states[host].claims.holders;
        std::erase_if(holders,
                      [&](const link::Holder& shown) { return shown.who.job == holder.who.job; });
        holders.push_back(std::move(holder));
      }
    }
  }
  for (auto& [host, state] : states) {
    std::erase_if(state.claims.waiters,
                  [&](const link::Waiter& waiter) { return own_jobs.contains(waiter.who.job); });
  }
  return states;
}

}  // namespace platoon::launcher
