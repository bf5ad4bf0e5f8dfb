#include "launcher/job/machine/host_pool.hpp"

#include <algorithm>
#include <deque>
#include <set>

namespace platoon::launcher {

HostPool::HostPool(const Sizes& sizes)
    : sizes_(sizes),
      hosts_(sizes.hosts + (sizes.has_controller ? 1 : 0)),
      counts_{static_cast<int>(hosts_.size())},
      members_(ids()) {
  members_.resize(wanted());
}

void HostPool::move(HostId host, State state) {
  --counts_[static_cast<int>(std::exchange(hosts_[host].state, state))];
  ++counts_[static_cast<int>(state)];
}

std::vector<HostId> HostPool::in(State state) const {
  std::vector<HostId> found = ids();
  std::erase_if(found, [&](HostId host) { return hosts_[host].state != state; });
  return found;
}

std::vector<HostId> HostPool::participants() const {
  std::vector<HostId> hosts = members_;
  if (const auto host = sizes_.controller_host()) hosts.push_back(*host);
  return hosts;
}

bool HostPool::has_enough() const {
  if (sizes_.has_controller && hosts_.back().state != State::ready) return false;
  const int ready = count(State::ready) - (sizes_.has_controller ? 1 : 0);
  return ready >= (sizes_.min_hosts > 0 ? sizes_.min_hosts : wanted());
}

bool HostPool::is_awaited(HostId host, Clock::time_point now) const {
  const State state = hosts_[host].state;
  return state == State::preparing || (state != State::ready && now < hosts_[host].awaited_until);
}

HostPool::Choice HostPool::choose_members(Clock::time_point now) {
  const auto awaited = [&](HostId host) { return is_awaited(host, now); };
  const std::vector<HostId> in_use = participants();
  if (std::ranges::any_of(in_use, awaited)) return Choice::wait;

  const std::set<HostId> taken(in_use.begin(), in_use.end());
  std::deque<HostId> reserve;
  bool more_may_come = false;
  for (const HostId host : ids()) {
    if (taken.contains(host)) continue;
    if (hosts_[host].state == State::ready) reserve.push_back(host);
    // A host that has failed before does not delay an attempt that can do without it.
    more_may_come |= awaited(host) && (!hosts_[host].problem || !has_enough());
  }

  std::vector<HostId> chosen;
  for (int place = 0; place < wanted(); ++place) {
    if (place < std::ssize(members_) && hosts_[members_[place]].state == State::ready) {
      chosen.push_back(members_[place]);
    } else if (!reserve.empty()) {
      chosen.push_back(reserve.front());
      reserve.pop_front();
    }
  }
  if (std::ssize(chosen) < wanted() && more_may_come) return Choice::wait;
  if (!has_enough()) return Choice::too_few;
  members_ = std::move(chosen);
  return Choice::chosen;
}

}  // namespace platoon::launcher
