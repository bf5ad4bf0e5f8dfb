#pragma once

// Notices the end of the Slurm job in which a queue was started. A queue that salloc has started on
// a login node gets no signal then, and would wait for its hosts for ever.

#include <string>

#include "base/children.hpp"

namespace platoon::launcher {

class AllocationEnd {
 public:
  // `on_end` runs once, from the loop.
  AllocationEnd(EventLoop& loop, Children& children, std::string slurm_job, Callback on_end);

 private:
  void ask_later();
  void ask();

  Children& children_;
  std::string slurm_job_;
  Callback on_end_;
  Clock::duration pause_ = std::chrono::seconds(5);
  Child squeue_;
  Timer timer_;
};

}  // namespace platoon::launcher
