#include "launcher/job/start/steps.hpp"

#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/planning/load.hpp"
#include "launcher/job/frameworks/registry.hpp"
#include "launcher/job/logs/log_folder.hpp"
#include "launcher/job/logs/worker_output.hpp"
#include "launcher/job/start/command.hpp"
#include "launcher/job/start/worker_environment.hpp"

namespace platoon::launcher {
namespace {

constexpr const char* kGpuPathVariable = "PLATOON_GPU_PATH";

}  // namespace

std::int64_t to_milliseconds(config::Seconds time) {
  return std::chrono::ceil<std::chrono::milliseconds>(time).count();
}

link::Prepare prepare(HostSetup& host, const link::Hello& hello, const config::Plan& plan,
                      const Environment& launcher_environment, const std::string& job_id) {
  const Environment& login = hello.login_environment;
  host.config = config::with_login_devices(host.config, value_of(login, "PLATOON_DEVICES"));
  host.own_name = hello.host_name;
  host.network = {host.config.is_local, hello.interfaces, value_of(login, "SSH_CONNECTION")};
  host.environment = inherited_environment(login, launcher_environment, host.config);
  return {.job_id = job_id,
          .folder = plan.workdir.value,
          .command = command_for(plan, host.config, launcher_environment),
          .environment = host.environment,
          .list_gpus = needs_gpu_list(host.config),
          .grace_ms = to_milliseconds(plan.grace.value),
          .host_timeout_ms = to_milliseconds(plan.host_timeout.value)};
}

std::string on_host(const std::string& path, const HostSetup& host) {
  return expand_home(path, host.environment);
}

bool needs_copy(const HostSetup& host, const config::Plan& plan) {
  std::error_code ignored;
  return plan.sync.value &&
         !(host.config.is_local &&
           std::filesystem::equivalent(on_host(plan.workdir.value, host), ".", ignored));
}

std::vector<std::string> take_answer(HostSetup& host, const link::Prepared& prepared,
                                     const config::Plan& plan) {
  std::vector<std::string> missing = prepared.missing;
  host.cores = prepared.cores;
  host.mpi_use = prepared.mpi_use;
  if (std::string why = framework_mismatch(plan, host.mpi_use); !why.empty()) {
    missing.push_back(std::move(why));
  }
  try {
    host.placement = place_workers(host.config, plan,
                                   {prepared.gpus, host.environment, host.own_name, host.cores});
  } catch (const NoSuchDevice& error) {
    missing.emplace_back(error.what());
  }
  return missing;
}

void fill_roster(Roster& roster, std::vector<HostSetup>& hosts) {
  for (int index = 0; index < std::ssize(hosts); ++index) {
    Roster::Host& entry = roster.hosts[index];
    entry.address = hosts[index].meeting.interface.address;
    entry.interface = hosts[index].meeting.interface.name;
    entry.first_rank = static_cast<int>(roster.workers.size());
    for (const Placement::Worker& worker : hosts[index].placement.workers) {
      roster.workers.push_back({.host = index,
                                .device = worker.device,
                                .device_index = worker.device_index,
                                .gpu = worker.gpu,
                                .cpus = worker.cpus});
      ++entry.workers;
    }
  }
  name_logs(roster);
}

std::vector<std::string> device_warnings(const std::vector<HostSetup>& hosts) {
  std::map<std::string, const HostSetup*> takers;
  std::vector<std::string> warnings;
  for (const HostSetup& host : hosts) {
    for (const std::string& warning : host.placement.warnings) {
      warnings.push_back(fmt::format("{}: {}", host.config.name, warning));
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

link::Start start_message(const std::vector<HostSetup>& hosts, int host, const config::Plan& plan,
                          const Roster& roster, const std::string& job_id) {
  const HostSetup& setup = hosts[host];
  const JobFacts facts{plan, roster, job_id, hosts.front().free_port};
  link::Start start{.variables = host_variables(facts, host, setup.environment, setup.cores),
                    .world_size = static_cast<int>(roster.workers.size())};
  // A login's value would set its host apart from the others; one of -e or [env] is meant.
  if (plan.gpu_path.value != "auto" || !setup.config.env.contains(kGpuPathVariable)) {
    start.variables[kGpuPathVariable] = plan.gpu_path.value;
  }
  const Roster::Host& entry = roster.hosts[host];
  for (int rank = entry.first_rank; rank < entry.first_rank + entry.workers; ++rank) {
    const Placement::Worker& placed = setup.placement.workers[rank - entry.first_rank];
    Environment variables = worker_variables(facts, rank, setup.environment);
    variables.insert(placed.variables.begin(), placed.variables.end());
    start.workers.push_back({rank, std::move(variables), WorkerOutput::output_of(rank),
                             WorkerOutput::error_of(rank), placed.cpus,
                             rank == plan.input_rank.value});
  }
  return start;
}

}  // namespace platoon::launcher
