#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "agent/gpus/inventory.hpp"
#include "agent/processes/process_tree.hpp"
#include "link/messages.hpp"
#include "link/status_page.hpp"

namespace platoon::agent {

// Watches the workers of one attempt for `platoon ps`. Unasked, it does nothing at all.
class UsageMeter {
 public:
  using OnDone = std::function<void(link::Measured)>;

  // `page` and `workers`, which is by rank, must outlive it.
  UsageMeter(EventLoop& loop, Children& children, const link::Prepare& job,
             const link::Start& start, const link::StatusPage& page,
             const std::map<int, pid_t>& workers);

  // Replaces a measurement that is under way.
  void measure(Clock::duration window, OnDone on_done);

 private:
  void ask_for_gpus();
  void sample();
  link::Measured result();

  EventLoop& loop_;
  Children& children_;
  const link::StatusPage& page_;
  const std::map<int, pid_t>& workers_;
  int first_rank_;
  std::optional<GpuQuery> gpu_query_;  // none for CPU workers, and once the tool has hung
  bool awaits_gpus_ = false;
  Timer timer_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();

  // Of the measurement under way.
  OnDone on_done_;
  Clock::time_point began_;
  Clock::duration window_{};
  std::map<int, TreeTotals> totals_before_;
  int samples_ = 0;
  std::map<int, std::map<std::string, int>> sightings_;  // by rank and operation
  std::map<std::string, link::GpuUse> gpus_;
};

}  // namespace platoon::agent
