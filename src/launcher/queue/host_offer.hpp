#pragma once

// What one host could give a job if all its GPUs were free.

#include <map>
#include <optional>
#include <string>

#include "launcher/queue/host_link.hpp"

namespace platoon::launcher {

struct HostOffer {
  // In a sweep on CPUs the keys stand for the workers that the host takes at a time.
  Demand::Offer offer;
  // The device behind each key. Empty if the job takes the host's devices just as they are named.
  std::map<link::GpuKey, std::string> devices;
  std::optional<Problem> problem;  // why the host is of no use to the job
};

// Whether the job must have GPUs that nobody else uses.
inline bool takes_free_gpus(const config::Plan& plan) {
  return plan.cpu_workers == 0 && (plan.wait.value || plan.free.value || plan.gpus.value > 0);
}

// `link` must be up. Nothing if its GPUs must first be listed.
std::optional<HostOffer> offer_of(const HostLink& link, config::Host host, const config::Plan& plan,
                                  const Environment& launcher_environment);

}  // namespace platoon::launcher
