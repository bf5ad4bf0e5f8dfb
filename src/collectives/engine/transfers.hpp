#pragma once

// Keeps a worker's unfinished sends and receives moving, and matches arriving messages with
// receives by sender and tag.

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "collectives/engine/route.hpp"
#include "collectives/engine/task.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Messages on one route go in order, and routes are independent of each other. A message goes to
// the oldest receive that has its tag and allows its sender.
class Transfers final : public Background {
 public:
  Transfers(EngineContext& context, std::function<void(Task&)> on_success)
      : context_(context), on_success_(std::move(on_success)) {}

  // Any thread may call these two. Only the thread that is driving the Engine may call the rest.
  void add(std::shared_ptr<Task> task);
  bool empty() const { return unfinished_ == 0; }

  bool advance() override;
  std::vector<int> missing() override;
  bool needs_network() const override;

 private:
  using Tasks = std::deque<std::shared_ptr<Task>>;

  // The tasks of one route.
  struct RouteQueue {
    bool is_idle() const { return waiting.empty() && !current; }

    int peer = 0;
    std::unique_ptr<Route> route;
    // Tasks that have not started. A receive from any rank waits in the queue of every sender.
    Tasks waiting;
    std::shared_ptr<Task> current;
    // Messages that matched no waiting receive. They are buffered so that later messages can pass.
    // The last may still be arriving, as `current`; a receive that matches it meanwhile becomes
    // `claimant`.
    Tasks unexpected;
    std::shared_ptr<Task> claimant;
    bool is_busy = false;
  };

  RouteQueue& queue_for(std::uint32_t group, int peer, bool sending);
  void admit(const std::shared_ptr<Task>& task);
  bool claim_unexpected(RouteQueue& queue, const std::shared_ptr<Task>& receive);
  bool start_next(RouteQueue& queue);
  void match(Task& receive, int sender, const Signature& sent) const;
  void deliver(const Task& unexpected, Task& receive);
  void finish_current(RouteQueue& queue);
  void succeed(Task& task);
  bool awaits_peer(const RouteQueue& queue) const;

  EngineContext& context_;
  const std::function<void(Task&)> on_success_;
  std::atomic<std::size_t> unfinished_ = 0;
  std::mutex added_mutex_;
  std::vector<std::shared_ptr<Task>> added_;

  // The key is the group, the peer, and whether this end sends.
  std::map<std::tuple<std::uint32_t, int, bool>, RouteQueue> queues_;
  std::vector<RouteQueue*> busy_;
  std::size_t admitted_ = 0;
};

}  // namespace platoon::collectives
