#include "launcher/job/start/host_setup.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "config/error.hpp"
#include "config/planning/load.hpp"
#include "launcher/hosts/connector.hpp"
#include "launcher/job/frameworks/framework_setup.hpp"
#include "launcher/job/start/open_files.hpp"
#include "launcher/job/start/worker_environment.hpp"

namespace platoon::launcher {

link::Prepare prepare_request(HostSetup& host, const link::Hello& hello, const config::Plan& plan,
                              const Environment& launcher_environment, const std::string& job_id,
                              const link::ShellLimits& shell) {
  // A local agent that a queue carries has the environment of the command that started the queue.
  const bool is_own_shell = host.config.is_local && !host.config.step;
  const Environment& login = is_own_shell ? launcher_environment : hello.login_environment;
  try {
    host.config = config::with_login_devices(host.config, value_of(login, "PLATOON_DEVICES"));
  } catch (const config::Error& error) {
    throw ProblemError(Problem::Code::no_device, error.what());
  }
  host.own_name = hello.host_name;
  host.machine = hello.machine;
  host.job_id = job_id;
  host.network = {host.config.is_local, hello.interfaces, value_of(login, "SSH_CONNECTION")};
  host.environment = inherited_environment(login, launcher_environment, host.config);
  host.left_behind = hardware_left_behind(launcher_environment, host.environment);
  // Slurm passes limits on by itself, as far as the site wants that.
  const bool inherits_limits = host.config.is_local || host.config.step;
  return {.job_id = job_id,
          .folder = plan.workdir.value,
          .command = command_for(plan, host.config, launcher_environment),
          .environment = host.environment,
          .list_gpus = needs_gpu_list(host.config),
          .grace_ms = to_milliseconds(plan.grace.value),
          .host_timeout_ms = to_milliseconds(plan.host_timeout.value),
          .host = number_of(host.id),
          .shell = inherits_limits ? link::ShellLimits{} : shell,
          .digest_code = plan.hosts.size() > 1 || !host.config.is_local,
          // The controller is given the log folder, whose disk may block.
          .detect_mpi = host.role == Role::worker};
}

std::optional<link::SyncTarget> sync_target(const HostSetup& host, const config::Plan& plan) {
  if (!plan.sync.value || host.role != Role::worker) return std::nullopt;
  const std::string folder = expand_home(plan.workdir.value, host.environment);
  std::error_code ignored;
  if (host.config.is_local && std::filesystem::equivalent(folder, ".", ignored))
    return std::nullopt;
  return link::SyncTarget{folder, host.environment};
}

void place_again(HostSetup& host, const config::Plan& plan) {
  host.placement = place_workers(
      host.config, plan, {host.gpus, host.environment, host.own_name, host.cores, host.job_id});
  std::ranges::copy(host.limit_warnings, std::back_inserter(host.placement.warnings));
}

std::vector<Problem> check_host(HostSetup& host, const link::Prepared& prepared,
                                const config::Plan& plan) {
  std::vector<Problem> problems = prepared.problems;
  if (host.role != Role::worker) return problems;
  host.folder = prepared.folder;
  host.gpus = prepared.gpus;
  host.cores = prepared.cores;
  if (const int capacity = host.config.capacity; capacity > 0) {
    const int workers = host.config.workers.value.value_or(capacity);
    host.cores.usable = std::max(1, host.cores.usable * std::min(workers, capacity) / capacity);
  }
  host.limit_warnings = prepared.limit_warnings;
  host.mpi_use = prepared.mpi_use;
  host.file_settings = prepared.file_settings;
  host.code = prepared.code;
  if (auto mismatch = framework_mismatch(plan, host.mpi_use)) problems.push_back(*mismatch);
  try {
    place_again(host, plan);
  } catch (const ProblemError& error) {
    problems.push_back(error.problem);
  }
  const Framework& framework = framework_named(
      plan.framework.value == "auto" ? host.mpi_use.framework : plan.framework.value);
  if (auto shortage = check_agent_files(prepared.open_file_limit, host.workers(),
                                        framework.needs_pmi || framework.needs_worker_ports)) {
    problems.push_back(*shortage);
  }
  return problems;
}

}  // namespace platoon::launcher
