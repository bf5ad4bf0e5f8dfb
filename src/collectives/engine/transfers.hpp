#pragma once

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

// A worker's unfinished sends and receives. Messages on one route go in order, and routes are
// independent. A message goes to the oldest receive that has its tag and allows its sender.
class Transfers final : public Background {
 public:
  Transfers(EngineContext& context, std::function<void(Task&)> on_success)
      : context_(context), on_success_(std::move(on_success)) {}

  // Any thread may call these two; the rest are the driver's.
  void add(std::shared_ptr<Task> task);
  bool empty() const { return unfinished_ == 0; }

  bool advance() override;
  std::vector<int> missing() override;
  bool needs_network() const override;

 private:
  using Tasks = std::deque<std::shared_ptr<Task>>;

  struct RouteQueue {
    bool is_idle() const { return waiting.empty() && !current; }

    int peer = 0;
    std::unique_ptr<Route> route;
    // A receive from any rank waits in the queue of each.
    Tasks waiting;
    std::shared_ptr<Task> current;
    // Messages that stood in the way of a receive with another tag, in memory of their own. The
    // last may be `current`, and once a receive has claimed that one, it is `claimant`.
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

  // By group, peer and whether it sends.
  std::map<std::tuple<std::uint32_t, int, bool>, RouteQueue> queues_;
  std::vector<RouteQueue*> busy_;
  std::size_t admitted_ = 0;
};

}  // namespace platoon::collectives
