#include "launcher/job/measurement.hpp"

#include <set>

namespace platoon::launcher {
namespace {

// How long a host may take after the window. It is longer than an agent waits for its GPUs.
constexpr std::chrono::seconds kHostTimeout{4};

}  // namespace

PendingRequest Measurement::ask(const link::Measure& measure, OnDone on_done) {
  auto pending = std::make_shared<OnDone>(std::move(on_done));
  callers_.push_back(pending);
  if (callers_.size() > 1) return pending;
  std::set<HostId> busy;
  for (const Roster::Process& process : roster_.processes) {
    if (!process.status) busy.insert(process.host);
  }
  request_ = hosts_.ask(std::vector(busy.begin(), busy.end()), measure,
                        std::chrono::milliseconds(measure.window_ms) + kHostTimeout,
                        [this](const Results<link::Measured>& results) {
                          const Usage usage = usage_of(results);
                          for (const auto& caller : std::exchange(callers_, {})) {
                            if (const auto callback = caller.lock()) (*callback)(usage);
                          }
                        });
  return pending;
}

Usage Measurement::usage_of(const Results<link::Measured>& results) const {
  Usage usage;
  for (const auto& [host, result] : results) {
    for (const auto& [number, use] : result.reply.workers) {
      // A restart may have renewed the roster meanwhile.
      if (!roster_.runs(host, number)) continue;
      if (result.reply.cpu_ms.contains(number))
        usage.cpu_ms[number] = result.reply.cpu_ms.at(number);
      watch::Reading& reading = usage.readings.by_process[number] = {use};
      // The figures of a whole GPU would say little of one of its MIG instances.
      const std::optional<link::Gpu>& gpu = roster_.processes[ProcessId{number}].gpu;
      if (gpu && !gpu->is_instance() && result.reply.gpus.contains(gpu->bus)) {
        reading.gpu = result.reply.gpus.at(gpu->bus);
      }
    }
  }
  return usage;
}

}  // namespace platoon::launcher
