#include "pmix/agent_link.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/fd.hpp"
#include "base/wire.hpp"

namespace platoon::pmix {

namespace protocol = link::pmix_protocol;

// If the agent has gone, `read` finds that out.
void AgentLink::send(const protocol::FromServer& message) {
  const std::scoped_lock lock(write_mutex_);
  write_all(socket_, link::frame(wire::encode(message)));
}

void AgentLink::send_and_await_ack(const protocol::FromServer& message,
                                   std::function<void()> on_ack) {
  {
    const std::scoped_lock lock(state_mutex_);
    awaiting_ack_.push_back(std::move(on_ack));
  }
  send(message);
}

void AgentLink::fence(link::Fence fence, OnShares on_shares) {
  {
    const std::scoped_lock lock(state_mutex_);
    fences_[fence.key] = {std::move(on_shares)};
  }
  send(link::MpiReport{std::move(fence)});
}

std::optional<protocol::ToServer> AgentLink::read() {
  for (;;) {
    if (const auto payload = reader_.next()) return wire::decode<protocol::ToServer>(*payload);
    char buffer[65536];
    const ssize_t count = TEMP_FAILURE_RETRY(::read(socket_, buffer, sizeof buffer));
    if (count <= 0) return std::nullopt;
    reader_.append({buffer, static_cast<std::size_t>(count)});
  }
}

void AgentLink::handle(const link::Fenced& fenced) {
  std::unique_lock lock(state_mutex_);
  fences_.at(fenced.key).shares += fenced.shares;
  if (!fenced.is_last) return;
  OpenFence done = std::move(fences_.extract(fenced.key).mapped());
  lock.unlock();
  done.on_shares(std::move(done.shares));
}

void AgentLink::handle(const protocol::Acknowledged&) {
  std::unique_lock lock(state_mutex_);
  const std::function<void()> on_ack = std::move(awaiting_ack_.at(0));
  awaiting_ack_.pop_front();
  lock.unlock();
  on_ack();
}

}  // namespace platoon::pmix
