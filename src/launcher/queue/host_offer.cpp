#include "launcher/queue/host_offer.hpp"

#include <algorithm>
#include <numeric>

#include "config/error.hpp"
#include "config/planning/load.hpp"
#include "launcher/hosts/devices/choice.hpp"
#include "launcher/hosts/devices/placement.hpp"

namespace platoon::launcher {
namespace {

HostOffer offer_cpus(const HostLink& link, const config::Host& host, const config::Plan& plan) {
  // A run that is larger than the host has cores gets the host to itself.
  GpuKeys slots(host.workers.value.value_or(std::max(link.cores(), plan.cpu_workers)));
  std::iota(slots.begin(), slots.end(), 0);
  return {{link.id, std::move(slots)}};
}

// Each GPU once, in the order of preference. Throws ProblemError.
HostOffer suitable_gpus(const config::Host& host, const config::Plan& plan, const HostGpus& gpus) {
  const config::Plan choosing{.accelerator = plan.accelerator, .free = {true, plan.free.source}};
  const link::Claims none;
  HostOffer suitable;
  std::vector<DeviceChoice::Worker> workers = choose_devices(host, choosing, gpus, {none}).workers;
  if (!host.devices.value) {
    std::ranges::stable_sort(workers, {}, [](auto& one) { return !one.gpu->gpu.concern.empty(); });
  }
  for (const DeviceChoice::Worker& worker : workers) {
    if (worker.gpu != nullptr &&
        suitable.devices.emplace(worker.gpu->key, worker.device.name).second) {
      suitable.offer.gpus.push_back(worker.gpu->key);
    }
  }
  return suitable;
}

// The host with all the GPUs that it may use, however few it is to take.
config::Host without_count(config::Host host) {
  host.workers = {};
  if (auto& devices = host.devices.value) {
    devices->insert(devices->end(), host.further_devices.begin(), host.further_devices.end());
  }
  host.further_devices.clear();
  return host;
}

HostOffer offer_gpus(const config::Host& host, const config::Plan& plan, const HostGpus& gpus) {
  if (plan.gpus.value > 0) {
    HostOffer any = suitable_gpus(without_count(host), plan, gpus);
    GpuKeys& keys = any.offer.gpus;
    keys.resize(std::min<std::size_t>(keys.size(), host.workers.value.value_or(std::ssize(keys))));
    return any;
  }
  HostOffer first = suitable_gpus(host, plan, gpus);
  const int count = static_cast<int>(first.offer.gpus.size());
  const auto& named = host.devices.value;
  if (named && (host.further_devices.empty() || std::ssize(*named) != count)) {
    return {{.gpus = std::move(first.offer.gpus), .least = count, .most = count}};
  }
  HostOffer any = suitable_gpus(without_count(host), plan, gpus);
  any.offer.least = plan.free.value && !host.workers.value ? 1 : count;
  any.offer.most = count;
  return any;
}

}  // namespace

std::optional<HostOffer> offer_of(const HostLink& link, config::Host host, const config::Plan& plan,
                                  const Environment& launcher_environment) {
  if (plan.cpu_workers > 0) return offer_cpus(link, host, plan);
  HostOffer offer;
  try {
    host = config::with_login_devices(host, value_of(link.login_environment(), "PLATOON_DEVICES"));
    if (takes_free_gpus(plan) && needs_gpu_list(host)) {
      const std::optional<link::Inventory>& inventory = link.inventory();
      if (!inventory) return std::nullopt;
      offer = offer_gpus(host, plan,
                         read_masks(*inventory, link.environment_for(host, launcher_environment)));
    }
  } catch (const config::Error& error) {
    offer.problem = {Problem::Code::no_device, error.what()};
  } catch (const ProblemError& error) {
    offer.problem = error.problem;
  }
  offer.offer.host = link.id;
  return offer;
}

}  // namespace platoon::launcher
