#include "launcher/job/measurement.hpp"

namespace platoon::launcher {
namespace {

// Beyond the window, and longer than an agent waits for its GPUs.
constexpr std::chrono::seconds kHostPatience{4};

}  // namespace

Measurement::Measurement(EventLoop& loop, const Roster& roster,
                         std::function<void(int host, const link::ToAgent&)> send)
    : roster_(roster), send_(std::move(send)), patience_(loop) {}

void Measurement::ask(const link::Measure& measure, OnDone on_done) {
  askers_.push_back(std::move(on_done));
  if (askers_.size() > 1) return;
  // Before the first start, the roster has a controller that is no process yet.
  for (int rank = 0; rank < roster_.processes() && !roster_.workers.empty(); ++rank) {
    if (!roster_.process(rank).status) awaited_hosts_.insert(roster_.host_of(rank).id);
  }
  if (awaited_hosts_.empty()) return finish();
  for (const int host : awaited_hosts_) send_(host, measure);
  patience_.start(std::chrono::milliseconds(measure.window_ms) + kHostPatience,
                  [this] { finish(); });
}

void Measurement::receive(int host, const link::Measured& measured) {
  if (!awaited_hosts_.contains(host)) return;
  for (const auto& [rank, use] : measured.workers) {
    if (!roster_.runs_on(rank, host)) continue;
    watch::Reading& reading = readings_.by_rank[rank] = {use};
    // The figures of a whole GPU would say little of one of its MIG instances.
    const std::optional<link::Gpu>& gpu = roster_.process(rank).gpu;
    if (gpu && !gpu->is_instance() && measured.gpus.contains(gpu->bus)) {
      reading.gpu = measured.gpus.at(gpu->bus);
    }
  }
  excuse(host);
}

void Measurement::excuse(int host) {
  if (awaited_hosts_.erase(host) > 0 && awaited_hosts_.empty()) finish();
}

void Measurement::finish() {
  patience_.cancel();
  awaited_hosts_.clear();
  const watch::Readings readings = std::exchange(readings_, {});
  for (const OnDone& on_done : std::exchange(askers_, {})) on_done(readings);
}

}  // namespace platoon::launcher
