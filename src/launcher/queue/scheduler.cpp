#include "launcher/queue/scheduler.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace platoon::launcher {
namespace {

using HostGpu = std::pair<LinkId, link::GpuKey>;

bool is_launched_before(const link::Claimant& one, const link::Claimant& other) {
  return std::tie(one.queued_ms, one.job) < std::tie(other.queued_ms, other.job);
}

// The id of a sweep's run begins with the sweep's.
bool is_of_later_job(const link::Claimant& run, const link::Claimant& job) {
  return is_launched_before(job, run) && !run.job.starts_with(job.job);
}

link::Precedence worse_of(const link::Precedence& one, const link::Precedence& other) {
  return link::Precedence::fields(one) < link::Precedence::fields(other) ? other : one;
}

// One pass over a queue's candidates.
class SchedulingPass {
 public:
  SchedulingPass(const HostStates& hosts, std::int64_t now_ms) : hosts_(hosts), now_ms_(now_ms) {
    for (const auto& [id, host] : hosts) {
      for (const link::Holder& holder : host.claims.holders) {
        for (const link::GpuKey gpu : holder.gpus) {
          // A lock that has no holder yet is as new as can be.
          const std::int64_t since = holder.who.job.empty() ? now_ms : holder.since_ms;
          std::int64_t& oldest = held_since_.try_emplace({id, gpu}, since).first->second;
          oldest = std::min(oldest, since);
        }
      }
    }
  }

  void rank(Candidate& candidate) {
    int held = 0;
    int held_for_sure = 0;
    for (const auto& [id, host] : hosts_) {
      for (const link::Holder& holder : host.claims.holders) {
        if (!holder.who.is_own || is_of_later_job(holder.who, candidate.who)) continue;
        const int count = static_cast<int>(holder.gpus.size());
        held += count;
        if (!host.unconfirmed.contains(holder.who.job)) held_for_sure += count;
      }
      for (const link::Waiter& waiter : host.claims.waiters) {
        if (!waiter.who.is_own || !is_launched_before(waiter.who, candidate.who)) continue;
        inherited_ = worse_of(inherited_, waiter.precedence);
      }
    }
    // A sweep at its --max-parallel is no candidate, so a whole run can pass unseen.
    const std::pair progress{held_for_sure, candidate.runs_started};
    if (std::exchange(candidate.progress, progress) != progress) candidate.own.turn_ms = now_ms_;
    candidate.own.held = held;
    candidate.precedence = inherited_ = worse_of(inherited_, candidate.own);
  }

  bool is_open(const Candidate& candidate, LinkId host, link::GpuKey gpu) const {
    if (is_busy(host, gpu) || kept_.contains({host, gpu})) return false;
    return std::ranges::none_of(hosts_.at(host).claims.waiters, [&](const link::Waiter& waiter) {
      return goes_before(waiter, candidate) && std::ranges::count(waiter.wanted, gpu) > 0;
    });
  }

  void wait(const Candidate& candidate, std::map<LinkId, std::vector<link::Waiter>>& waiters) {
    const bool keeps_free_gpus = is_worth_keeping_for(candidate);
    for (const Demand::Offer& offer : candidate.demand.offers) {
      link::Waiter waiter{candidate.who, candidate.precedence, candidate.demand.size(),
                          candidate.runs};
      int needed = keeps_free_gpus ? candidate.demand.total + offer.least : 0;
      bool wants_further_gpu = false;
      for (const link::GpuKey gpu : offer.gpus) {
        if (is_open(candidate, offer.host, gpu)) {
          if (needed-- <= 0) continue;
          kept_.insert({offer.host, gpu});
        }
        waiter.wanted.push_back(gpu);
        wants_further_gpu |= wanted_.insert({offer.host, gpu}).second;
      }
      std::vector<link::Waiter>& shown = waiters[offer.host];
      if (shown.size() < kWaitersShown || wants_further_gpu) shown.push_back(std::move(waiter));
    }
  }

 private:
  bool is_used_outside(LinkId host, link::GpuKey gpu) const {
    return hosts_.at(host).used_outside.contains(gpu);
  }
  bool is_busy(LinkId host, link::GpuKey gpu) const {
    return held_since_.contains({host, gpu}) || is_used_outside(host, gpu);
  }

  bool is_worth_keeping_for(const Candidate& candidate) const {
    const std::int64_t turn = candidate.own.turn_ms;
    const bool is_patient = now_ms_ - turn < kPatienceMs;
    const auto will_be_free = [&](LinkId host, link::GpuKey gpu) {
      const auto held = held_since_.find({host, gpu});
      if (held == held_since_.end()) return !is_used_outside(host, gpu);
      return is_patient || held->second >= turn;
    };
    return meet(candidate.demand, will_be_free).has_value();
  }

  const HostStates& hosts_;
  std::int64_t now_ms_;
  std::map<HostGpu, std::int64_t> held_since_;
  // These two are of this queue's earlier candidates.
  std::set<HostGpu> kept_;
  std::set<HostGpu> wanted_;
  link::Precedence inherited_{0, std::numeric_limits<std::int64_t>::min()};
};

}  // namespace

bool goes_before(const link::Waiter& waiter, const Candidate& candidate) {
  if (waiter.who.is_own || waiter.precedence == candidate.precedence) {
    return is_launched_before(waiter.who, candidate.who);
  }
  return worse_of(waiter.precedence, candidate.precedence) == candidate.precedence;
}

int longest_back_off_ms(int races_lost_in_a_row) {
  return 15 << std::clamp(races_lost_in_a_row, 1, 7);
}

Decision decide(const HostStates& hosts, std::span<Candidate* const> candidates,
                std::int64_t now_ms) {
  SchedulingPass pass(hosts, now_ms);
  Decision decision;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    Candidate& candidate = *candidates[index];
    pass.rank(candidate);
    const auto is_open = [&](LinkId host, link::GpuKey gpu) {
      return pass.is_open(candidate, host, gpu);
    };
    if (std::optional<Shares> shares = meet(candidate.demand, is_open))
      return {index, std::move(*shares)};
    pass.wait(candidate, decision.waiters);
  }
  return decision;
}

}  // namespace platoon::launcher
