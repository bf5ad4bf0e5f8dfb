#include "agent/workers/usage_meter.hpp"

#include <algorithm>

namespace platoon::agent {
namespace {

using namespace std::chrono_literals;

// A prime, so that sampling does not fall into step with a worker that sleeps a round time.
constexpr Clock::duration kSampleInterval = 7ms;
// How long to wait for the GPUs' figures after the window, before leaving them out.
constexpr Clock::duration kGpuTimeout = 3s;
constexpr Clock::duration kToolTimeout = 60s;

}  // namespace

UsageMeter::UsageMeter(EventLoop& loop, Children& children, const link::Prepare& job,
                       const link::Start& start, const link::StatusPage& page,
                       const std::map<int, pid_t>& workers)
    : tools_(loop, children),
      page_(page),
      workers_(workers),
      first_rank_(start.workers.empty() ? 0 : start.workers.front().rank),
      timer_(loop) {
  if (!job.list_gpus && !start.has_gpus) return;
  // PATH is searched now and not at each measurement, when a file server in it may have died.
  const auto tool = find_program("nvidia-smi", value_of(job.environment, "PATH"), "/");
  gpu_query_ = {.environment = job.environment,
                .timeout = kToolTimeout,
                .search_path = tool ? tool->substr(0, tool->rfind('/')) : ""};
}

void UsageMeter::measure(Clock::duration window, OnDone on_done) {
  on_done_ = std::move(on_done);
  window_ = window;
  samples_ = 0;
  operation_samples_.clear();
  gpus_.clear();
  ask_for_gpus();
  totals_before_ = total_workers(workers_);
  began_ = Clock::now();
  sample();
}

void UsageMeter::finish_now() {
  if (!timer_.pending()) return;
  timer_.cancel();
  on_done_(result());
}

// One query at a time: a tool that is stuck in a driver cannot be killed, so they would pile up.
void UsageMeter::ask_for_gpus() {
  if (!gpu_query_ || std::exchange(awaits_gpus_, true)) return;
  measure_gpus(tools_, *gpu_query_, [this](GpuUses uses) {
    awaits_gpus_ = false;
    if (uses.tool_hangs) gpu_query_.reset();
    gpus_ = std::move(uses.by_bus);
  });
}

void UsageMeter::sample() {
  ++samples_;
  for (const auto& [rank, pid] : workers_) {
    const std::string operation = page_.operation(rank - first_rank_);
    if (!operation.empty()) ++operation_samples_[rank][operation];
  }
  if (Clock::now() >= began_ + window_ + (awaits_gpus_ ? kGpuTimeout : 0s)) {
    return on_done_(result());
  }
  timer_.start(kSampleInterval, [this] { sample(); });
}

link::Measured UsageMeter::result() {
  const Clock::duration elapsed = std::max(Clock::now() - began_, kSampleInterval);
  link::Measured measured{.gpus = gpus_};
  for (const auto& [rank, totals] : total_workers(workers_)) {
    // The sum can fall, since an orphaned descendant leaves the worker's tree with its CPU time.
    const auto used = std::max(0ms, totals.cpu_time - totals_before_[rank].cpu_time);
    link::WorkerUse use{totals.state, static_cast<int>(100 * used / elapsed), totals.resident_bytes,
                        page_.collectives(rank - first_rank_)};
    int most = 0;
    int all = 0;
    for (const auto& [operation, count] : operation_samples_[rank]) {
      if (count > most) std::tie(use.operation, most) = std::tie(operation, count);
      all += count;
    }
    use.operation_percent = 100 * all / samples_;
    measured.workers[rank] = std::move(use);
    measured.cpu_ms[rank] = totals.cpu_time.count();
  }
  return measured;
}

}  // namespace platoon::agent
