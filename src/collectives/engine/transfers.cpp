#include "collectives/engine/transfers.hpp"

#include <algorithm>

namespace platoon::collectives {

void Transfers::add(std::shared_ptr<Task> task) {
  const std::lock_guard lock(added_mutex_);
  added_.push_back(std::move(task));
  ++unfinished_;
}

void Transfers::admit() {
  std::unique_lock lock(added_mutex_);
  const auto added = std::exchange(added_, {});
  lock.unlock();
  for (const auto& task : added) {
    const bool sending = task->message.is_send();
    Queue& queue = queues_[{task->group, task->peer, sending}];
    if (!queue.route) queue.route = open_route(context_, task->group, task->peer, sending);
    if (queue.tasks.empty()) busy_.push_back(&queue);
    queue.tasks.push_back(task);
    ++admitted_;
    if (!context_.roster.is_local(task->peer)) ++remote_;
  }
}

bool Transfers::advance() {
  if (empty()) return false;
  bool moved = unfinished_ > admitted_;
  if (moved) admit();
  for (Queue* queue : busy_) {
    Task& task = *queue->tasks.front();
    moved |= task.stager ? task.stager->advance(*queue->route, task.message)
                         : queue->route->advance(task.message);
    if (!task.message.finished()) continue;
    if (!context_.roster.is_local(task.peer)) --remote_;
    --admitted_;
    --unfinished_;
    on_success_(task);
    queue->tasks.pop_front();
  }
  std::erase_if(busy_, [](const Queue* queue) { return queue->tasks.empty(); });
  return moved;
}

bool Transfers::needs_polling() const {
  return std::any_of(busy_.begin(), busy_.end(), std::mem_fn(&Queue::waits_for_gpu));
}

std::vector<int> Transfers::missing() {
  std::vector<int> ranks;
  for (const Queue* queue : busy_) {
    if (queue->waits_for_gpu()) continue;
    const int peer = queue->tasks.front()->peer;
    if (std::count(ranks.begin(), ranks.end(), peer) == 0) ranks.push_back(peer);
  }
  return ranks;
}

}  // namespace platoon::collectives
