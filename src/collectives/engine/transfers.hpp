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

// A worker's unfinished sends and receives. Those on one route go in order; routes are independent.
class Transfers final : public Background {
 public:
  Transfers(Context& context, std::function<void(Task&)> on_success)
      : context_(context), on_success_(std::move(on_success)) {}

  // Any thread may call these two; the rest are the driver's.
  void add(std::shared_ptr<Task> task);
  bool empty() const { return unfinished_ == 0; }

  bool advance() override;
  std::vector<int> missing() override;
  bool needs_network() const override { return remote_ > 0; }
  bool needs_polling() const override;

 private:
  struct Queue {
    std::unique_ptr<Route> route;
    std::deque<std::shared_ptr<Task>> tasks;

    bool waits_for_gpu() const {
      return tasks.front()->stager && tasks.front()->stager->waits_for_gpu();
    }
  };

  void admit();

  Context& context_;
  const std::function<void(Task&)> on_success_;
  std::atomic<std::size_t> unfinished_ = 0;
  std::mutex added_mutex_;
  std::vector<std::shared_ptr<Task>> added_;

  // By group, peer and whether it sends.
  std::map<std::tuple<std::uint32_t, int, bool>, Queue> queues_;
  std::vector<Queue*> busy_;
  std::size_t admitted_ = 0;
  std::size_t remote_ = 0;
};

}  // namespace platoon::collectives
