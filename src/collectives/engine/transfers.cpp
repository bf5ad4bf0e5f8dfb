#include "collectives/engine/transfers.hpp"

#include <algorithm>
#include <span>

#include "collectives/calls/algorithms.hpp"

namespace platoon::collectives {
namespace {

// Removes and returns the first task with this tag, or returns null if there is none.
std::shared_ptr<Task> take_first(std::deque<std::shared_ptr<Task>>& tasks, std::uint64_t tag) {
  const auto found =
      std::ranges::find(tasks, tag, [](const auto& task) { return task->message.tag(); });
  if (found == tasks.end()) return nullptr;
  std::shared_ptr<Task> task = std::move(*found);
  tasks.erase(found);
  return task;
}

}  // namespace

void Transfers::add(std::shared_ptr<Task> task) {
  const std::lock_guard lock(added_mutex_);
  added_.push_back(std::move(task));
  ++unfinished_;
}

bool Transfers::advance() {
  if (empty()) return false;
  bool moved = unfinished_ > admitted_;
  if (moved) {
    std::unique_lock lock(added_mutex_);
    const auto added = std::exchange(added_, {});
    lock.unlock();
    for (const auto& task : added) admit(task);
  }
  for (RouteQueue* queue : busy_) {
    if (!queue->current && !start_next(*queue)) continue;
    moved |= queue->route->advance(queue->current->message);
    if (queue->current->message.finished()) finish_current(*queue);
  }
  for (RouteQueue* queue : busy_) queue->is_busy = !queue->is_idle();
  std::erase_if(busy_, [](const RouteQueue* queue) { return !queue->is_busy; });
  return moved;
}

Transfers::RouteQueue& Transfers::queue_for(std::uint32_t group, int peer, bool sending) {
  RouteQueue& queue = queues_[{group, peer, sending}];
  if (!queue.route) {
    queue.peer = peer;
    queue.route = open_route(context_, group, peer, sending);
  }
  return queue;
}

void Transfers::admit(const std::shared_ptr<Task>& task) {
  ++admitted_;
  const int named = task->peer;
  const auto peers =
      task->senders.empty() ? std::span(&named, 1) : std::span<const int>(task->senders);
  const bool sending = task->message.is_send();
  for (const int peer : peers) {
    if (claim_unexpected(queue_for(task->group, peer, sending), task)) return;
  }
  for (const int peer : peers) {
    RouteQueue& queue = queue_for(task->group, peer, sending);
    queue.waiting.push_back(task);
    if (!std::exchange(queue.is_busy, true)) busy_.push_back(&queue);
  }
}

bool Transfers::claim_unexpected(RouteQueue& queue, const std::shared_ptr<Task>& receive) {
  const std::shared_ptr<Task> found = take_first(queue.unexpected, receive->message.tag());
  if (!found) return false;
  Signature sent = found->message.signature;
  sent.kind = CallKind::send;
  match(*receive, queue.peer, sent);
  if (found == queue.current) {
    queue.claimant = receive;
  } else {
    deliver(*found, *receive);
  }
  return true;
}

bool Transfers::start_next(RouteQueue& queue) {
  if (queue.waiting.empty()) return false;
  if (queue.waiting.front()->message.is_send()) {
    queue.current = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    return true;
  }
  const std::optional<MessageHeader> header = queue.route->peek();
  if (!header) return false;
  queue.current = take_first(queue.waiting, header->signature.layout);
  if (queue.current) {
    match(*queue.current, queue.peer, header->signature);
    for (const int sender : queue.current->senders) {
      std::erase(queue_for(queue.current->group, sender, false).waiting, queue.current);
    }
  } else {
    queue.current = queue.unexpected.emplace_back(std::make_shared<Task>());
    queue.current->message.signature = header->signature;
    queue.current->message.signature.kind = CallKind::receive;
    queue.current->own_data(header->bytes);
  }
  return true;
}

void Transfers::match(Task& receive, int sender, const Signature& sent) const {
  const Signature& wanted = receive.message.signature;
  if (sent.count != wanted.count || sent.type != wanted.type || sent.memory != wanted.memory) {
    throw_mismatch(context_.rank_map, wanted, sender, sent);
  }
  if (!receive.senders.empty()) receive.peer = sender;
}

void Transfers::finish_current(RouteQueue& queue) {
  const std::shared_ptr<Task> task = std::move(queue.current);
  if (const std::shared_ptr<Task> claimant = std::move(queue.claimant)) {
    deliver(*task, *claimant);
  } else if (queue.unexpected.empty() || queue.unexpected.back() != task) {
    succeed(*task);
  }
}

void Transfers::deliver(const Task& unexpected, Task& receive) {
  copy_bytes(receive.message.data, unexpected.message.data, receive.message.bytes);
  succeed(receive);
}

void Transfers::succeed(Task& task) {
  --admitted_;
  --unfinished_;
  on_success_(task);
}

bool Transfers::needs_network() const {
  return !empty() && std::ranges::any_of(busy_, [this](const RouteQueue* queue) {
    return !context_.rank_map.is_local(queue->peer);
  });
}

std::vector<int> Transfers::missing() {
  std::vector<int> ranks;
  if (empty()) return ranks;
  for (const RouteQueue* queue : busy_) {
    if (awaits_peer(*queue) && std::ranges::count(ranks, queue->peer) == 0)
      ranks.push_back(queue->peer);
  }
  return ranks;
}

// Whether this queue's peer counts as missing. A receive from any rank ignores a sender that has
// ended, as long as another sender is still running.
bool Transfers::awaits_peer(const RouteQueue& queue) const {
  const auto is_left = [this](int rank) {
    return rank != context_.rank_map.rank() && !context_.job->has_ended(rank);
  };
  return queue.current || is_left(queue.peer) ||
         std::ranges::any_of(queue.waiting, [&](const std::shared_ptr<Task>& task) {
           return std::ranges::none_of(task->senders, is_left);
         });
}

}  // namespace platoon::collectives
