#include "launcher/job/start/launch.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/logs/log_folder.hpp"
#include "launcher/job/logs/worker_output.hpp"
#include "launcher/job/start/worker_environment.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {
namespace {

constexpr const char* kGpuPathVariable = "PLATOON_GPU_PATH";

// Workers on CPUs get an empty mask, unless the user shows them GPUs.
bool sees_no_gpu(const HostSetup& host) {
  return std::ranges::all_of(host.placement.workers, [](const Placement::Worker& worker) {
    const auto mask = worker.variables.find("CUDA_VISIBLE_DEVICES");
    return worker.device.starts_with("cpu") && mask != worker.variables.end() &&
           mask->second.empty();
  });
}

}  // namespace

void fill_roster(Roster& roster, const std::vector<HostSetup>& hosts,
                 std::optional<HostId> controller_host) {
  auto& processes = roster.processes;
  const int rank_offset = hosts.empty() ? 0 : roster.part.node_rank * hosts.front().workers();
  for (std::size_t place = 0; place < hosts.size(); ++place) {
    Roster::Host& entry = roster.hosts[place];
    entry.address = hosts[place].network_choice.interface.address;
    entry.interface = hosts[place].network_choice.interface.name;
    entry.first_rank = rank_offset + static_cast<int>(processes.size());
    for (const Placement::Worker& worker : hosts[place].placement.workers) {
      processes.push_back({.id = processes.next_id(),
                           .host = entry.id,
                           .rank_offset = rank_offset,
                           .local_rank = entry.workers++,
                           .device = worker.device,
                           .device_index = worker.device_index,
                           .gpu = worker.gpu,
                           .cpus = worker.cpus});
    }
  }
  if (controller_host) {
    processes.push_back({.id = processes.next_id(),
                         .host = *controller_host,
                         .role = Role::controller,
                         .device = "cpu"});
  }
  name_logs(roster);
}

std::vector<std::string> device_warnings(const std::vector<HostSetup>& hosts) {
  std::map<std::string, const HostSetup*> takers;
  std::vector<std::string> warnings;
  for (const HostSetup& host : hosts) {
    for (const Problem& warning : host.placement.warnings) {
      warnings.push_back(fmt::format("{}: {}", host.config.name, warning.text()));
    }
    std::map<const HostSetup*, std::vector<std::string>> shared_with;
    for (const Placement::Worker& worker : host.placement.workers) {
      if (worker.gpu_key.empty()) continue;
      const HostSetup* first = takers.emplace(worker.gpu_key, &host).first->second;
      if (first != &host) shared_with[first].push_back(worker.device);
    }
    for (const auto& [first, devices] : shared_with) {
      warnings.push_back(fmt::format("{} and {} are the same machine, {}, and both take its {}",
                                     first->config.name, host.config.name, host.own_name,
                                     join(devices, ", ")));
    }
  }
  return warnings;
}

std::string left_behind_notice(const std::vector<HostSetup>& hosts) {
  std::set<std::string> names;
  std::vector<std::string> lacking;
  for (const HostSetup& host : hosts) {
    names.insert(host.left_behind.begin(), host.left_behind.end());
    if (!host.left_behind.empty()) lacking.push_back(host.config.name);
  }
  if (names.empty()) return "";
  return fmt::format(
      "{} did not get your {}, since what names hardware stays on its host; to pass it on, use -e "
      "or [env]",
      lacking.size() == 1 ? lacking.front() : count_of(lacking.size(), "host"),
      join({names.begin(), names.end()}, ", "));
}

link::Start start_message(const std::vector<HostSetup>& hosts, int place, const config::Plan& plan,
                          const Roster& roster, const std::string& job_id) {
  const HostSetup& setup = hosts[place];
  const JobFacts facts{plan, roster, job_id, hosts.front().free_port};
  Environment configured = setup.environment;
  configured.insert(setup.file_settings.begin(), setup.file_settings.end());
  link::Start start{.variables = host_variables(facts, place, configured, setup.cores.usable),
                    .world_size = roster.worker_count()};
  start.variables.merge(trainer_variables(facts, place, configured, sees_no_gpu(setup)));
  start.has_gpus = std::ranges::any_of(setup.placement.workers,
                                       [](const auto& worker) { return worker.gpu.has_value(); });
  // NCCL's report names ranks by pid, and those of other launchers could be taken for ones here.
  start.serves_ras =
      start.has_gpus && place == 0 && roster.world_size() > 1 && !roster.part.is_partial();
  // All hosts need the same value, so override a login's. One from -e or [env] is deliberate.
  if (plan.gpu_path.value != "auto" || !setup.config.env.contains(kGpuPathVariable)) {
    start.variables[kGpuPathVariable] = plan.gpu_path.value;
  }
  // Rich redraws its progress bars only if it is told that a pipe leads to a terminal.
  if (prints_to_screen() && !plan.detach.value && !setup.environment.contains("TTY_COMPATIBLE")) {
    start.variables["TTY_COMPATIBLE"] = "1";
  }
  const Roster::Host& entry = roster.hosts[place];
  for (int rank = entry.first_rank; rank < entry.first_rank + entry.workers; ++rank) {
    const ProcessId id = roster.worker(rank).id;
    const Placement::Worker& placed = setup.placement.workers[rank - entry.first_rank];
    Environment variables = worker_variables(facts, rank, setup.environment);
    variables.insert(placed.variables.begin(), placed.variables.end());
    start.workers.push_back({number_of(id), std::move(variables), WorkerOutput::output_of(id),
                             WorkerOutput::error_of(id), placed.cpus, rank == plan.input_rank.value,
                             own_arguments(plan, setup.arguments, roster.worker(rank).local_rank)});
  }
  return start;
}

}  // namespace platoon::launcher
