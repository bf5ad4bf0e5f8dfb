#include "agent/claims/claim_service.hpp"

#include <algorithm>
#include <system_error>

#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

// The kernel's list of sockets can skip one while others come and go.
constexpr std::chrono::seconds kLookInterval{2};

// No socket if another process has the name.
Fd try_to_listen(const std::string& name) {
  try {
    return link::local_socket::listen(name);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::address_in_use) throw;
    return {};
  }
}

// No socket if the name has gone, or its listener's backlog is full.
Fd try_to_connect(const std::string& name) {
  try {
    return link::local_socket::connect(name, SOCK_SEQPACKET | SOCK_NONBLOCK);
  } catch (const std::system_error&) {
    return {};
  }
}

// The GPUs that the job of that id holds, or those that all other jobs hold.
std::set<link::GpuKey> gpus_held(const link::Claims& claims, const std::string& job, bool by_it) {
  std::set<link::GpuKey> gpus;
  for (const link::Holder& holder : claims.holders) {
    if (holder.who.job.empty() || (holder.who.job == job) != by_it) continue;
    gpus.insert(holder.gpus.begin(), holder.gpus.end());
  }
  return gpus;
}

}  // namespace

// Only one process can listen on a lock's name, and that keeps two jobs that want a free GPU apart.
// The list of holders adds the jobs that have theirs without a lock: they took it whether it was
// free or not, or the queue that had locked it for them has lost its agent.
link::GpusClaimed ClaimService::claim(const link::ClaimGpus& request) {
  const std::string& job = request.holder.who.job;
  claims_.erase(job);
  // In ascending order, so that of two jobs which want the same GPUs, one gets them all.
  std::set<link::GpuKey> to_lock;
  const auto is_busy = [&](const link::Claims& claims) {
    const std::set<link::GpuKey> busy = gpus_held(claims, job, /*by_it=*/false);
    return std::ranges::any_of(to_lock, [&](link::GpuKey gpu) { return busy.contains(gpu); });
  };
  if (request.must_be_free) {
    const link::Claims before = read_claims(list_claim_names());
    to_lock.insert(request.holder.gpus.begin(), request.holder.gpus.end());
    // The queue holds the locks of the GPUs that it has reserved for the job.
    for (const link::GpuKey gpu : gpus_held(before, job, /*by_it=*/true)) to_lock.erase(gpu);
    if (is_busy(before)) return {false, current()};
  }
  Sockets sockets;
  const bool is_locked = std::ranges::all_of(to_lock, [&](link::GpuKey gpu) {
    return static_cast<bool>(sockets[lock_name(gpu)] = try_to_listen(lock_name(gpu)));
  });
  if (is_locked) {
    for (const std::string& name : names_of(request.holder, nonce_)) {
      sockets[name] = link::local_socket::listen(name);
    }
    // A holder without a lock may have come meanwhile, or the first list may have skipped it.
    link::Claims after = tell_subscribers();
    if (!is_busy(after)) {
      claims_[job] = std::move(sockets);
      return {true, std::move(after)};
    }
  }
  sockets.clear();
  return {false, current()};
}

void ClaimService::release(const std::string& job) { claims_.erase(job); }

std::vector<int> ClaimService::sockets_of(const std::string& job) {
  std::vector<int> sockets;
  for (const auto& [name, socket] : claims_[job]) sockets.push_back(socket.get());
  return sockets;
}

// The new names come before the old ones go, so that nobody sees a gap.
void ClaimService::announce(const std::vector<link::Waiter>& waiters) {
  if (waiters.empty() && waiters_.empty()) return;
  Sockets sockets;
  for (const link::Waiter& waiter : waiters) {
    for (const std::string& name : names_of(waiter, nonce_)) {
      if (sockets.contains(name)) continue;
      const auto kept = waiters_.find(name);
      sockets[name] = kept != waiters_.end() ? std::move(kept->second) : try_to_listen(name);
    }
  }
  waiters_ = std::move(sockets);
  tell_subscribers();
}

void ClaimService::subscribe(std::function<void(const link::Claims&)> on_change) {
  on_change_ = std::move(on_change);
  subscription_.emplace(loop_, link::local_socket::listen(subscriber_name(nonce_)),
                        [this](Fd) { look_soon(); });
  current();
}

// A connection is all the message that a subscriber needs.
link::Claims ClaimService::tell_subscribers() {
  const ClaimNames names = list_claim_names();
  for (const std::string& name : names) {
    if (is_subscriber(name) && name != subscriber_name(nonce_)) try_to_connect(name);
  }
  return look(names);
}

link::Claims ClaimService::look(const ClaimNames& names) {
  link::Claims claims = read_claims(names);
  if (!on_change_) return claims;
  next_look_.start(kLookInterval, [this] { current(); });
  follow(names);
  if (reported_ != claims) on_change_(reported_.emplace(claims));
  return claims;
}

void ClaimService::follow(const ClaimNames& names) {
  std::erase_if(followed_, [&](const auto& one) { return !names.contains(one.first); });
  bool has_missed_one = false;
  for (const std::string& name : names) {
    if (!is_obstacle(name) || followed_.contains(name)) continue;
    Fd connection = try_to_connect(name);
    has_missed_one |= !connection;
    if (!connection) continue;
    followed_.try_emplace(name, loop_, std::move(connection))
        .first->second.when_readable([this, name] {
          look_soon();
          followed_.erase(std::string(name));
        });
  }
  // The name has most likely gone since it was listed, and nothing else would tell of that.
  if (has_missed_one && list_claim_names() != names) look_soon();
}

// The changes that arrive together are read together.
void ClaimService::look_soon() {
  next_look_.start({}, [this] { current(); });
}

}  // namespace platoon::agent
