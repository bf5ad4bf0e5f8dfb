#pragma once

// Measures the workers' use of CPU, memory, GPUs and collectives for `platoon ps` and `report`.
// Between measurements it does nothing.

#include <functional>
#include <map>
#include <string>

#include "agent/gpus/inventory.hpp"
#include "agent/processes/process_tree.hpp"
#include "link/messages.hpp"
#include "link/status_page.hpp"

namespace platoon::agent {

class UsageMeter {
 public:
  using OnDone = std::function<void(link::Measured)>;

  // `workers` maps ranks to pids. It and `page` must outlive the meter.
  UsageMeter(EventLoop& loop, Children& children, const link::Prepare& job,
             const link::Start& start, const link::StatusPage& page,
             const std::map<int, pid_t>& workers);

  // Replaces a measurement that is under way.
  void measure(Clock::duration window, OnDone on_done);
  // Ends a measurement that is under way, with what it has so far.
  void finish_now();

 private:
  void ask_for_gpus();
  void sample();
  link::Measured result();

  ToolRunner tools_;
  const link::StatusPage& page_;
  const std::map<int, pid_t>& workers_;
  int first_rank_;
  std::optional<GpuQuery> gpu_query_;  // none for CPU workers, and once the tool has hung
  bool awaits_gpus_ = false;
  Timer timer_;

  // The measurement under way.
  OnDone on_done_;
  Clock::time_point began_;
  Clock::duration window_{};
  std::map<int, TreeTotals> totals_before_;
  int samples_ = 0;
  std::map<int, std::map<std::string, int>> operation_samples_;  // by rank and operation
  std::map<std::string, link::GpuUse> gpus_;
};

}  // namespace platoon::agent
