#include "launcher/queue/allocator.hpp"

#include <algorithm>
#include <random>

#include "launcher/queue/grant.hpp"

namespace platoon::launcher {
namespace {

// For what changes with time alone: a host's pause, a listing's age and a job's patience.
constexpr std::chrono::milliseconds kAllocatorTick{250};

}  // namespace

bool Allocator::LaunchOrder::operator()(const GpuRequest* one, const GpuRequest* other) const {
  return std::tie(one->job_.launched_ms, one->job_.id) <
         std::tie(other->job_.launched_ms, other->job_.id);
}

void Allocator::update(GpuRequest& request) {
  remove(request);
  requests_[request.job_.id] = &request;
  if (!request.grants_.empty()) granted_.insert(&request);
  if (request.pending_.empty() || request.is_held_) return;
  (request.is_accepted_ ? waiting_[request.kind_] : unaccepted_).insert(&request);
}

void Allocator::remove(GpuRequest& request) {
  requests_.erase(request.job_.id);
  unaccepted_.erase(&request);
  granted_.erase(&request);
  if (const auto equals = waiting_.find(request.kind_); equals != waiting_.end()) {
    equals->second.erase(&request);
    if (equals->second.empty()) waiting_.erase(equals);
  }
  wake();
}

void Allocator::wake() {
  if (!wake_timer_.pending()) wake_timer_.start({}, [this] { schedule(); });
}

void Allocator::back_off() {
  static std::minstd_rand random(std::random_device{}());
  const int pause = std::uniform_int_distribution(1, longest_back_off_ms(++races_lost_))(random);
  wake_timer_.start(std::chrono::milliseconds(pause), [this] { schedule(); });
}

void Allocator::note_claim_won() {
  races_lost_ = 0;
  wake();
}

void Allocator::schedule() {
  const Clock::time_point began_at = Clock::now();
  for (GpuRequest* request : Requests(unaccepted_)) request->review();
  grant_all(/*on_cpus=*/true);
  if (grant_all(/*on_cpus=*/false)) {
    for (GpuRequest* request : first_waiting()) {
      if (request->is_candidate() && request->has_all_answers()) request->handlers_.on_waiting();
    }
  }
  if (unaccepted_.empty() && waiting_.empty()) return;
  // However many jobs wait, an idle queue takes no more than a hundredth of a core.
  tick_timer_.start(std::max<Clock::duration>(kAllocatorTick, 100 * (Clock::now() - began_at)),
                    [this] { wake(); });
}

Allocator::Requests Allocator::first_waiting() const {
  Requests first;
  for (const auto& [kind, equals] : waiting_) {
    std::size_t candidates = 0;
    for (GpuRequest* request : equals) {
      first.insert(request);
      if (!request->is_at_limit() && ++candidates == kWaitersShown) break;
    }
  }
  return first;
}

bool Allocator::grant_all(bool on_cpus) {
  while (true) {
    std::vector<GpuRequest*> requests;
    std::vector<Candidate*> candidates;
    for (GpuRequest* request : first_waiting()) {
      if ((request->job_.plan.cpu_workers > 0) != on_cpus) continue;
      request->review();
      if (!request->is_candidate()) continue;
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
  // A job that reaches the same host by another name or route counts as another queue's there.
  for (auto& [host, state] : states) {
    const auto is_ours = [this, id = host](const link::Claimant& who) {
      const auto request = requests_.find(job_of_run(who.job));
      return request != requests_.end() && request->second->has_link(id);
    };
    std::erase_if(state.claims.waiters, [&](const auto& waiter) { return is_ours(waiter.who); });
    for (const link::Holder& holder : state.claims.holders) {
      if (is_ours(holder.who)) state.unconfirmed.insert(holder.who.job);
    }
  }
  for (const GpuRequest* request : granted_) {
    if ((request->job_.plan.cpu_workers > 0) != on_cpus) continue;
    for (const Grant& grant : request->grants_) {
      for (const auto& [host, gpus] : grant.shares) {
        link::Holder holder = grant.holder_of(gpus);
        std::vector<link::Holder>& holders = states[host].claims.holders;
        std::erase_if(holders,
                      [&](const link::Holder& shown) { return shown.who.job == holder.who.job; });
        std::set<std::string>& unconfirmed = states[host].unconfirmed;
        unconfirmed.erase(holder.who.job);
        if (!grant.is_complete()) unconfirmed.insert(holder.who.job);
        holders.push_back(std::move(holder));
      }
    }
  }
  return states;
}

}  // namespace platoon::launcher
