#include "launcher/hosts/devices/placement.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/devices/choice.hpp"
#include "launcher/hosts/devices/torchrun_choice.hpp"

namespace platoon::launcher {
namespace {

using Kind = config::Device::Kind;

// Only NVIDIA's UUIDs are sure to differ between machines, and between the parts of a card.
std::string key_of(const DeviceChoice::Worker& worker, const HostFacts& facts) {
  const link::Gpu& gpu = worker.gpu->gpu;
  if (worker.vendor->kind == Kind::cuda && has_cuda_uuid(gpu)) return gpu.uuid;
  return fmt::format("{} {} {} {}", facts.inventory.boot_id, facts.own_name, gpu.bus, gpu.index);
}

// Shows the workers in `group` their GPUs of one vendor, and nothing else of it.
void mask_vendor(const VisibleGpus& vendor, const std::vector<int>& group,
                 const DeviceChoice& choice, const Environment& environment, Placement& placement) {
  // CUDA takes no mask that mixes numbers with UUIDs.
  const bool by_uuid =
      vendor.kind == Kind::cuda && std::any_of(group.begin(), group.end(), [&](int rank) {
        return choice.workers[rank].vendor == &vendor && choice.workers[rank].device.is_uuid;
      });
  std::vector<int> owners;
  std::vector<std::string> entries;
  for (const int rank : group) {
    const DeviceChoice::Worker& worker = choice.workers[rank];
    if (worker.vendor != &vendor) continue;
    owners.push_back(rank);
    entries.push_back(by_uuid ? worker.gpu->gpu.uuid : worker.gpu->entry);
  }
  if (owners.empty()) return;
  const Mask mask = write_mask(vendor, entries, environment);
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const auto place = std::find(mask.entries.begin(), mask.entries.end(), entries[i]);
    placement.workers[owners[i]].device_index = static_cast<int>(place - mask.entries.begin());
  }
  for (const int rank : group) {
    placement.workers[rank].variables.insert(mask.variables.begin(), mask.variables.end());
  }
  if (mask.entries.size() == entries.size() && mask.entries != entries) {
    placement.warnings.push_back(
        {.code = Problem::Code::gpu_doubt,
         .what =
             "Intel's runtime keeps its GPUs in ascending order, so a worker's own is not device "
             "LOCAL_RANK but device PLATOON_DEVICE_INDEX",
         .severity = Problem::Severity::warning});
  }
}

// The workers of a group all see the same GPUs.
std::vector<std::vector<int>> group_workers(const DeviceChoice& choice, const config::Plan& plan) {
  // Most drivers let a process use one MIG instance and nothing beside it.
  const bool isolates = plan.isolate_devices.value ||
                        std::any_of(choice.workers.begin(), choice.workers.end(),
                                    [](const DeviceChoice::Worker& worker) {
                                      return worker.gpu != nullptr && worker.gpu->gpu.is_instance();
                                    });
  std::vector<std::vector<int>> groups;
  for (int rank = 0; rank < std::ssize(choice.workers); ++rank) {
    if (isolates || groups.empty()) groups.emplace_back();
    groups.back().push_back(rank);
  }
  return groups;
}

void mask_workers(const config::Host& host, const config::Plan& plan, const HostGpus& gpus,
                  const DeviceChoice& choice, const Environment& environment,
                  Placement& placement) {
  Environment no_gpus = empty_masks();
  // A mask in -e or [env] is the user's way to show a GPU to workers that take none.
  if (std::any_of(no_gpus.begin(), no_gpus.end(),
                  [&](const auto& mask) { return host.env.contains(mask.first); })) {
    no_gpus.clear();
  }
  for (const std::vector<int>& group : group_workers(choice, plan)) {
    for (const VisibleGpus& vendor : gpus)
      mask_vendor(vendor, group, choice, environment, placement);
    const bool takes_no_gpu = std::all_of(group.begin(), group.end(), [&](int rank) {
      return choice.workers[rank].device.kind == Kind::cpu;
    });
    if (!takes_no_gpu) continue;
    for (const int rank : group) placement.workers[rank].variables = no_gpus;
  }
}

// The workers see all that their host does. With --virtual-local-rank that is no GPU which Platoon
// can list, and torchrun's own rule gives each its share of any other.
void leave_unmasked(const config::TorchrunSettings& torchrun, const DeviceChoice& choice,
                    const Environment& environment, Placement& placement) {
  const char* name = "CUDA_VISIBLE_DEVICES";
  const std::vector<std::string> entries = split(value_of(environment, name), ',');
  for (std::size_t rank = 0; rank < placement.workers.size(); ++rank) {
    Placement::Worker& worker = placement.workers[rank];
    if (const DeviceChoice::Worker& chosen = choice.workers[rank]; chosen.gpu != nullptr)
      worker.device_index = static_cast<int>(chosen.gpu - chosen.vendor->gpus.data());
    if (!torchrun.has_virtual_local_rank) continue;
    worker.variables[name] =
        environment.contains(name) ? entries[rank % entries.size()] : std::to_string(rank);
  }
}

// Without these variables, oneCCL looks for Intel MPI.
void set_up_oneccl(const Environment& environment, Placement& placement) {
  for (std::size_t rank = 0; rank < placement.workers.size(); ++rank) {
    Environment& variables = placement.workers[rank].variables;
    variables["CCL_LOCAL_RANK"] = std::to_string(rank);
    variables["CCL_LOCAL_SIZE"] = std::to_string(placement.workers.size());
    if (!environment.contains("CCL_PROCESS_LAUNCHER")) variables["CCL_PROCESS_LAUNCHER"] = "none";
    if (!environment.contains("CCL_ATL_TRANSPORT")) variables["CCL_ATL_TRANSPORT"] = "ofi";
  }
}

// Workers whose GPUs are near the same cores share all of those cores, so the kernel can still
// balance their threads. A worker stays unbound if binding would cost it over half of its share of
// cores.
void bind_workers(const HostFacts& facts, bool sets_threads, Placement& placement) {
  std::map<std::vector<int>, std::vector<Placement::Worker*>> neighbours;
  for (Placement::Worker& worker : placement.workers) {
    if (worker.gpu) neighbours[worker.gpu->near_cpus].push_back(&worker);
  }
  const std::ptrdiff_t workers = std::ssize(placement.workers);
  const CoreCount& cores = facts.cores;
  for (const auto& [cpus, sharers] : neighbours) {
    const bool is_cramped = std::ssize(cpus) < std::ssize(sharers) ||
                            2 * std::ssize(cpus) * workers < cores.logical * std::ssize(sharers);
    if (is_cramped || std::ssize(cpus) >= cores.logical) continue;
    const std::ptrdiff_t near_cores = std::ssize(cpus) * cores.physical / cores.logical;
    const auto threads = std::min(near_cores / std::ssize(sharers), cores.usable / workers);
    for (Placement::Worker* worker : sharers) {
      worker->cpus = cpus;
      if (!sets_threads || facts.environment.contains("OMP_NUM_THREADS")) continue;
      worker->variables["OMP_NUM_THREADS"] = std::to_string(std::max<std::ptrdiff_t>(threads, 1));
    }
  }
}

// Slurm masks GPUs only in a job that has some, and a site need not hide them from other jobs.
bool is_granted_no_gpu(const Environment& environment) {
  const auto has = [&](const char* name) { return environment.contains(name); };
  return has("SLURMD_NODENAME") && !has("SLURM_GPUS_ON_NODE") && !has("CUDA_VISIBLE_DEVICES");
}

}  // namespace

bool needs_gpu_list(const config::Host& host) {
  const auto& devices = host.devices.value;
  return !devices || std::ranges::any_of(*devices, is_listed);
}

Placement place_workers(const config::Host& host, const config::Plan& plan,
                        const HostFacts& facts) {
  const HostGpus gpus = read_masks(facts.inventory, facts.environment);
  const ClaimsSeen claims{facts.inventory.claims, facts.job_id};
  const auto [choice, needs_masks] =
      plan.torchrun ? choose_as_torchrun(host, plan, *plan.torchrun, gpus, claims, facts.cores)
                    : TorchrunChoice{choose_devices(host, plan, gpus, claims)};
  Placement placement{.warnings = choice.warnings};
  bool has_intel = false;
  for (const DeviceChoice::Worker& chosen : choice.workers) {
    Placement::Worker& worker = placement.workers.emplace_back();
    worker.device = chosen.device.name;
    worker.device_index = chosen.device.index;
    if (chosen.gpu == nullptr) continue;
    if (!chosen.vendor->doubt) {
      worker.gpu = chosen.gpu->gpu;
      placement.to_claim.push_back(chosen.gpu->key);
    }
    worker.gpu_key = key_of(chosen, facts);
    has_intel |= chosen.vendor->kind == Kind::xpu;
  }
  if (!host.devices.value && !plan.free.value && is_granted_no_gpu(facts.environment) &&
      std::ranges::any_of(choice.workers, &DeviceChoice::Worker::gpu)) {
    placement.warnings.push_back(
        {Problem::Code::gpu_doubt,
         "Slurm has granted the job no GPU there, so its workers may take another job's",
         "ask for some, as with --gres=gpu:1, or add --cpu or --free", Problem::Severity::warning});
  }
  if (needs_masks) {
    mask_workers(host, plan, gpus, choice, facts.environment, placement);
  } else if (plan.torchrun) {
    leave_unmasked(*plan.torchrun, choice, facts.environment, placement);
  }
  if (has_intel && !plan.torchrun) set_up_oneccl(facts.environment, placement);
  if (plan.bind.value == "auto") bind_workers(facts, !plan.torchrun, placement);
  return placement;
}

}  // namespace platoon::launcher
