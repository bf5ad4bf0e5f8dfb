#include "launcher/queue/early_stop.hpp"

#include "launcher/watch/way_of_failing.hpp"

namespace platoon::launcher {

void EarlyStop::note_start(int number) {
  if (!way_) first_wave_.insert(number);
}

void EarlyStop::note_end(const RunStatus& run) {
  forget(run.number);
  const std::string way = way_of_failing(run);
  // A time limit is often each run's budget, which all are meant to reach.
  if (run.state != "failed" || run.kind == "time_limit" || way != way_.value_or(way))
    has_variety_ = true;
  way_ = way;
  ++failures_;
}

}  // namespace platoon::launcher
