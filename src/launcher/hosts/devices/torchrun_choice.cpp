#include "launcher/hosts/devices/torchrun_choice.hpp"

#include <algorithm>

#include "config/device_list.hpp"

namespace platoon::launcher {
namespace {

// The number of GPUs of the first vendor that has any, as a job takes those of one vendor.
int count_visible_gpus(const HostGpus& gpus) {
  for (const VisibleGpus& vendor : gpus) {
    const auto count = std::ranges::count_if(
        vendor.gpus, [](const VisibleGpu& one) { return !one.gpu.is_integrated; });
    if (count > 0) return static_cast<int>(count);
  }
  return 0;
}

DeviceChoice choose_cpus(int count, const HostGpus& gpus, bool wants_gpus) {
  DeviceChoice choice;
  for (config::Device& device : config::cpu_devices(count))
    choice.workers.push_back({std::move(device)});
  for (const VisibleGpus& vendor : gpus) {
    if (!wants_gpus || !vendor.all.has_card || !vendor.all.fault) continue;
    choice.warnings.push_back({Problem::Code::gpu_doubt,
                               "going on as if there were no GPU: " + vendor.all.fault->what,
                               vendor.all.fault->fix, Problem::Severity::warning});
  }
  return choice;
}

bool follows_local_ranks(const DeviceChoice& choice) {
  for (std::size_t rank = 0; rank < choice.workers.size(); ++rank) {
    const DeviceChoice::Worker& worker = choice.workers[rank];
    if (worker.gpu != &worker.vendor->gpus[rank]) return false;
  }
  return true;
}

}  // namespace

TorchrunChoice choose_as_torchrun(config::Host host, const config::Plan& plan,
                                  const config::TorchrunSettings& settings, const HostGpus& gpus,
                                  const ClaimsSeen& claims, const CoreCount& cores) {
  using enum config::TorchrunSettings::WorkerPer;
  const std::optional<int> count = host.workers.value;
  if (settings.worker_per == cpu) {
    return {choose_cpus(count.value_or(cores.logical), gpus, /*wants_gpus=*/false),
            settings.hides_gpus};
  }
  if (host.devices.value || plan.free.value || !plan.accelerator.value.empty())
    return {choose_devices(host, plan, gpus, claims)};
  const int visible = count_visible_gpus(gpus);
  if (visible == 0 && settings.worker_per == gpu_or_cpu) {
    return {choose_cpus(count.value_or(cores.logical), gpus, /*wants_gpus=*/true),
            /*needs_masks=*/false};
  }

  if (count > visible) host.workers.value = std::max(visible, 1);
  DeviceChoice choice = choose_devices(host, plan, gpus, claims);
  const bool needs_masks = plan.isolate_devices.value || !follows_local_ranks(choice);
  // More workers than GPUs usually take them in turn.
  for (int rank = visible; rank < count.value_or(0); ++rank)
    choice.workers.push_back(DeviceChoice::Worker(choice.workers[rank - visible]));
  return {std::move(choice), needs_masks};
}

}  // namespace platoon::launcher
