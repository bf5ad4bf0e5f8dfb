#include "launcher/job/measurement.hpp"

#include <set>

namespace platoon::launcher {
namespace {

// How long a host may take after the window. It is longer than an agent waits for its GPUs.
constexpr std::chrono::seconds kHostTimeout{4};

}  // namespace

void Measurement::ask(const link::Measure& measure, OnDone on_done) {
  callers_.push_back(std::move(on_done));
  if (callers_.size() > 1) return;
  std::set<HostId> busy;
  for (const Roster::Process& process : roster_.processes) {
    if (!process.status) busy.insert(process.host);
  }
  request_ = hosts_.ask(std::vector(busy.begin(), busy.end()), measure,
                        std::chrono::milliseconds(measure.window_ms) + kHostTimeout,
                        [this](const Results<link::Measured>& results) {
                          const watch::Readings readings = readings_of(results);
                          for (const OnDone& caller : std::exchange(callers_, {})) caller(readings);
                        });
}

watch::Readings Measurement::readings_of(const Results<link::Measured>& results) const {
  watch::Readings readings;
  for (const auto& [host, result] : results) {
    for (const auto& [number, use] : result.reply.workers) {
      // A restart may have renewed the roster meanwhile.
      if (!roster_.runs(host, number)) continue;
      watch::Reading& reading = readings.by_process[number] = {use};
      // The figures of a whole GPU would say little of one of its MIG instances.
      const std::optional<link::Gpu>& gpu = roster_.processes[ProcessId{number}].gpu;
      if (gpu && !gpu->is_instance() && result.reply.gpus.contains(gpu->bus)) {
        reading.gpu = result.reply.gpus.at(gpu->bus);
      }
    }
  }
  return readings;
}

}  // namespace platoon::launcher
