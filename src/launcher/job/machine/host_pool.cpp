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
  return ready >= fewest();
}

bool HostPool::expects_enough() const {
  if (sizes_.has_controller && hosts_.back().state != State::ready) return false;
  const auto is_expected = [](const Host& host) {
    return host.state == State::ready || (host.state == State::checking && !host.problem);
  };
  return std::count_if(hosts_.begin(), hosts_.begin() + sizes_.hosts, is_expected) >= fewest();
}

// A host that has been unfit delays an attempt that can do without it only by one short check.
bool HostPool::is_awaited(HostId id, Clock::time_point now) const {
  const Host& host = hosts_[id];
  const bool is_in_time = now < host.awaited_until;
  switch (host.state) {
    case State::preparing:
      return true;
    case State::checking:
      return is_in_time || !(host.problem || host.is_suspect()) || !has_enough();
    case State::unfit:
      return is_in_time && !expects_enough();
    default:
      return host.state != State::ready && is_in_time;
  }
}

// `candidates` are in order of preference among those that are not members.
std::vector<HostId> HostPool::fill_places(const std::vector<HostId>& candidates) const {
  const std::set<HostId> usable(candidates.begin(), candidates.end());
  const std::set<HostId> taken(members_.begin(), members_.end());
  std::deque<HostId> reserve(candidates.begin(), candidates.end());
  std::erase_if(reserve, [&](HostId host) { return taken.contains(host); });
  std::vector<HostId> chosen;
  for (int place = 0; place < wanted(); ++place) {
    if (place < std::ssize(members_) && usable.contains(members_[place])) {
      chosen.push_back(members_[place]);
    } else if (!reserve.empty()) {
      chosen.push_back(reserve.front());
      reserve.pop_front();
    }
  }
  return chosen;
}

HostPool::Choice HostPool::choose_members(Clock::time_point now, bool is_restart) {
  const auto awaited = [&](HostId host) { return is_awaited(host, now); };
  if (std::ranges::any_of(participants(), awaited)) return Choice::wait;

  std::vector<HostId> candidates;
  std::vector<HostId> suspects;
  bool more_may_come = false;
  // What one attempt has left on all of its hosts is more likely the program's doing.
  const bool is_doubt_common =
      is_restart && members_.size() > 1 &&
      std::ranges::all_of(members_, [this](HostId host) { return hosts_[host].doubt.has_value(); });
  for (const HostId id : ids()) {
    const Host& host = hosts_[id];
    if (id == sizes_.controller_host()) continue;
    const bool is_avoided =
        host.is_suspect() && !(is_doubt_common && std::ranges::count(members_, id) > 0);
    if (host.state == State::ready) (is_avoided ? suspects : candidates).push_back(id);
    // A host that has failed before does not delay an attempt that can do without it.
    more_may_come |=
        awaited(id) && (!host.problem || host.state == State::checking || !has_enough());
  }
  if (std::ssize(candidates) < wanted() && more_may_come) return Choice::wait;
  if (!has_enough()) return Choice::too_few;
  if (std::ssize(candidates) < fewest()) {
    std::stable_partition(suspects.begin(), suspects.end(),
                          [this](HostId host) { return std::ranges::count(members_, host) > 0; });
    suspects.resize(std::min(suspects.size(), wanted() - candidates.size()));
    candidates.insert(candidates.end(), suspects.begin(), suspects.end());
  }
  members_ = fill_places(candidates);
  return Choice::chosen;
}

}  // namespace platoon::launcher
