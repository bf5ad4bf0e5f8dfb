#include "launcher/job/machine/host_pool.hpp"

#include <algorithm>
#include <numeric>

namespace platoon::launcher {

HostPool::HostPool(const Sizes& sizes, Clock::time_point now)
    : sizes_(sizes),
      hosts_(sizes.hosts + (sizes.has_controller ? 1 : 0), Host{.last_heard = now}),
      counts_{size()},
      members_(wanted()) {
  std::iota(members_.begin(), members_.end(), 0);
}

void HostPool::move(int host, State state) {
  --counts_[static_cast<int>(std::exchange(hosts_[host].state, state))];
  ++counts_[static_cast<int>(state)];
}

std::vector<int> HostPool::in(State state) const {
  std::vector<int> found;
  for (int host = 0; host < size(); ++host) {
    if (hosts_[host].state == state) found.push_back(host);
  }
  return found;
}

std::vector<int> HostPool::participants() const {
  std::vector<int> hosts = members_;
  if (sizes_.has_controller) hosts.push_back(sizes_.hosts);
  return hosts;
}

bool HostPool::has_enough() const {
  if (sizes_.has_controller && hosts_.back().state != State::ready) return false;
  const int ready = count(State::ready) - (sizes_.has_controller ? 1 : 0);
  return ready >= (sizes_.min_hosts > 0 ? sizes_.min_hosts : wanted());
}

bool HostPool::is_awaited(int host, Clock::time_point now) const {
  const State state = hosts_[host].state;
  return state == State::preparing || (state != State::ready && now < hosts_[host].awaited_until);
}

HostPool::Choice HostPool::choose_members(Clock::time_point now) {
  const auto awaited = [&](int host) { return is_awaited(host, now); };
  if (std::ranges::any_of(members_, awaited)) return Choice::wait;
  if (sizes_.has_controller && awaited(sizes_.hosts)) return Choice::wait;

  std::vector<bool> is_member(sizes_.hosts);
  for (const int host : members_) is_member[host] = true;
  std::vector<int> reserve;  // the next to be taken is last
  bool more_may_come = false;
  for (int host = sizes_.hosts - 1; host >= 0; --host) {
    if (is_member[host]) continue;
    if (hosts_[host].state == State::ready) reserve.push_back(host);
    // One that has failed before holds up no attempt that can do without it.
    more_may_come |= awaited(host) && (!hosts_[host].problem || !has_enough());
  }

  std::vector<int> chosen;
  for (int place = 0; place < wanted(); ++place) {
    if (place < std::ssize(members_) && hosts_[members_[place]].state == State::ready) {
      chosen.push_back(members_[place]);
    } else if (!reserve.empty()) {
      chosen.push_back(reserve.back());
      reserve.pop_back();
    }
  }
  if (std::ssize(chosen) < wanted() && more_may_come) return Choice::wait;
  if (!has_enough()) return Choice::too_few;
  members_ = std::move(chosen);
  return Choice::chosen;
}

}  // namespace platoon::launcher
