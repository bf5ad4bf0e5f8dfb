#include "launcher/job/start/worker_environment.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <span>
#include <string_view>

#include "base/text.hpp"
#include "config/options.hpp"
#include "config/torchrun/torchrun_line.hpp"
#include "launcher/hosts/transports/hardware_variables.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {
namespace {

// A '*' stands for any text.
// clang-format off
constexpr std::string_view kOfTorchrun[] = {
    "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE",
    "ROLE_NAME", "ROLE_RANK", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_*",
    config::kOwnPythonVariable};

constexpr std::string_view kOfAnOuterLauncher[] = {
    "NODE_RANK", "LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE",
    "HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_*", "HOROVOD_CROSS_*", "HOROVOD_HOSTNAME",
    "PMI_*", "PMIX_*", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_*",
    "OMPI_COMM_WORLD_*", "OMPI_UNIVERSE_SIZE", "OMPI_MCA_orte_*", "OMPI_MCA_ess*", "OMPI_MCA_pmix",
    "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS", "SLURM_TASK_PID",
    "SLURM_NTASKS*", "SLURM_NPROCS", "SLURM_STEP*", "SLURM_SRUN_*", "SLURM_CPU_BIND*", "SLURM_PMI*",
    "SLURM_LAUNCH_NODE_IPADDR"};

// The user's or the site's settings among the above.
constexpr std::string_view kOfNoLauncher[] = {
    "PMIX_MCA_*", "PMIX_PREFIX", "PMIX_INSTALL_PREFIX", "PMIX_DEBUG", "PMI_DEBUG"};

constexpr std::string_view kOfOneMachine[] = {
    "HOME", "USER", "LOGNAME", "SHELL", "MAIL", "HOST", "HOSTNAME", "TMPDIR", "TMP", "TEMP",
    "PWD", "OLDPWD", "SHLVL", "_", "SSH_*", "SUDO_*", "KRB5CCNAME", "TMUX*", "STY",
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR", "XDG_SESSION_*", "XDG_SEAT", "XDG_VTNR",
    "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR",
    "PLATOON_DEVICES", "SLURMD_NODENAME", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE",
    "SLURM_CPUS_ON_NODE", "SLURM_TOPOLOGY_*", "PBS_NODENUM", "PBS_VNODENUM", "PBS_TASKNUM",
    "K_MPI_JOB_ROLE", "NVIDIA_DRIVER_CAPABILITIES"};
// clang-format on

// Each pattern is a literal, and so ends in a null.
bool is_among(const std::string& name, std::span<const std::string_view> patterns) {
  return std::ranges::any_of(patterns, [&name](std::string_view pattern) {
    return ::fnmatch(pattern.data(), name.c_str(), 0) == 0;
  });
}

bool has_proxy(const Environment& environment) {
  return std::ranges::any_of(environment, [](const auto& variable) {
    const std::string name = to_lower(variable.first);
    return !variable.second.empty() && (name == "http_proxy" || name == "https_proxy" ||
                                        name == "all_proxy" || name == "grpc_proxy");
  });
}

// Adds the job's addresses to the lists of what is reached without a proxy. A user lists the hosts
// by name at best, whereas gRPC and others dial the addresses that Platoon has chosen.
Environment proxy_exemptions(const JobFacts& job, const Environment& inherited) {
  if (!has_proxy(inherited)) return {};
  std::set<std::string> addresses;
  for (const Roster::Host& host : job.roster.hosts) addresses.insert(host.address);
  if (inherited.contains("MASTER_ADDR")) addresses.insert(inherited.at("MASTER_ADDR"));

  // Programs differ in which spelling they read first, so each starts from the other if unset.
  Environment lists{{"no_proxy", value_of(inherited, "NO_PROXY")},
                    {"NO_PROXY", value_of(inherited, "no_proxy")}};
  for (const char* name : {"no_proxy", "NO_PROXY", "no_grpc_proxy"}) {
    if (inherited.contains(name)) lists[name] = inherited.at(name);
  }
  for (auto& [name, list] : lists) {
    // Most programs take "*" for all hosts only if it stands alone.
    if (trim(list) == "*") continue;
    std::set<std::string> missing = addresses;
    for (const std::string& entry : split(list, ',')) missing.erase(std::string(trim(entry)));
    for (const std::string& address : missing) list += (list.empty() ? "" : ",") + address;
  }
  return lists;
}

// The range of --ports. The first host gets only the larger part on one side of MASTER_PORT, which
// rank 0 may not have bound yet.
std::string ports_for_ucx(const JobFacts& job, int place) {
  auto [low, high] = job.plan.ports.value;
  if (place == 0 && low < high) {
    if (job.master_port - low > high - job.master_port) {
      high = job.master_port - 1;
    } else {
      low = job.master_port + 1;
    }
  }
  return std::to_string(low) + "-" + std::to_string(high);
}

// Theano knows CUDA and OpenCL devices, and one CPU.
std::string theano_device(const Roster::Process& worker) {
  if (worker.device.starts_with("cpu")) return "cpu";
  if (worker.device.starts_with("opencl")) return worker.device;
  return "cuda" + std::to_string(worker.device_index);
}

// As Python's string.Template does, to which $$ is one $ and other names stay as they are.
std::string with_local_rank(std::string_view text, int local_rank) {
  std::string filled;
  for (std::size_t at = 0; (at = text.find('$')) != text.npos;) {
    filled += text.substr(0, at);
    text.remove_prefix(at + 1);
    const std::string_view name = text.starts_with('{') ? "{local_rank}" : "local_rank";
    if (text.starts_with(name) &&
        (name.ends_with('}') || !config::is_name(text.substr(name.size(), 1), "_"))) {
      filled += std::to_string(local_rank);
      text.remove_prefix(name.size());
    } else {
      filled += '$';
      if (text.starts_with('$')) text.remove_prefix(1);
    }
  }
  return filled.append(text);
}

std::string pinned(const std::string& name, const config::Plan& plan, const config::Host& host,
                   const Environment& launcher_environment) {
  // A PATH set for the workers, or an image's, is a request to search it.
  if (name.find('/') != std::string::npos || host.env.contains("PATH")) return name;
  if (!plan.container.value.empty()) return name;
  return find_program(name, value_of(launcher_environment, "PATH"), plan.workdir.value)
      .value_or(name);
}

}  // namespace

Environment inherited_environment(const Environment& login, const Environment& launcher,
                                  const config::Host& host) {
  Environment environment = login;
  for (const auto& [name, value] : launcher) {
    if (!is_among(name, kOfOneMachine) && !names_hardware(name)) environment[name] = value;
  }
  std::erase_if(environment, [&host](const auto& variable) {
    const std::string& name = variable.first;
    return is_among(name, kOfTorchrun) ||
           (!host.keeps_outer_variables && is_among(name, kOfAnOuterLauncher) &&
            !is_among(name, kOfNoLauncher));
  });
  environment = config::without_outer_options(std::move(environment));
  for (const auto& [name, setting] : host.env) environment[name] = setting.value;
  return environment;
}

std::vector<std::string> hardware_left_behind(const Environment& launcher,
                                              const Environment& inherited) {
  std::vector<std::string> names;
  for (const auto& [name, value] : launcher) {
    if (!inherited.contains(name) && names_hardware(name) && !is_among(name, kOfOneMachine)) {
      names.push_back(name);
    }
  }
  return names;
}

Environment startup_variables(const config::Plan& plan, const Environment& inherited, int cores,
                              int workers) {
  Environment variables;
  if (!plan.torchrun || workers > 1) {
    variables["OMP_NUM_THREADS"] =
        std::to_string(plan.torchrun ? 1 : std::max(1, cores / std::max(1, workers)));
  }
  // Under torchrun the workers would have had the terminal itself.
  if (!plan.torchrun || prints_to_screen()) variables["PYTHONUNBUFFERED"] = "1";
  std::erase_if(variables,
                [&](const auto& variable) { return inherited.contains(variable.first); });
  return variables;
}

Environment host_variables(const JobFacts& job, int place, const Environment& inherited,
                           int cores) {
  const Roster::Host& here = job.roster.hosts[place];
  const std::string world_size = std::to_string(job.roster.world_size());
  const std::string local_size = std::to_string(here.workers);
  const std::string host_index = std::to_string(job.roster.part.node_rank + place);
  const std::string host_count =
      std::to_string(job.roster.part.nodes * std::ssize(job.roster.hosts));
  const config::TorchrunSettings torchrun = job.plan.torchrun.value_or(config::TorchrunSettings{});

  Environment variables{
      {"MASTER_ADDR",
       torchrun.master_addr.empty() ? job.roster.hosts.front().address : torchrun.master_addr},
      {"MASTER_PORT",
       std::to_string(torchrun.master_port != 0 ? torchrun.master_port : job.master_port)},
  };
  // A launcher with one host has found no network but loopback, whereas a copy's workers need one.
  if (!job.plan.torchrun || job.roster.hosts.size() > 1 || !job.plan.network.value.empty()) {
    variables["GLOO_SOCKET_IFNAME"] = here.interface;
    variables["NCCL_SOCKET_IFNAME"] = "=" + here.interface;  // without '=', eth1 matches eth10 too
  }
  variables.merge(startup_variables(job.plan, inherited, cores, here.workers));
  // PyTorch reads the older name only if the newer is unset. torchrun overrides it all the same.
  if (job.plan.torchrun || !inherited.contains("NCCL_ASYNC_ERROR_HANDLING")) {
    variables["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "1";
  }
  // An interface may have both kinds of address, of which NCCL and UCX would take IPv4's.
  if (here.address.find(':') != std::string::npos) {
    variables["UCX_TCP_AF_PRIO"] = "inet6,inet";
    // The user's own interface may have no IPv6.
    if (!inherited.contains("NCCL_SOCKET_IFNAME")) variables["NCCL_SOCKET_FAMILY"] = "AF_INET6";
  }
  if (job.plan.ports.value.low != 0) variables["UCX_TCP_PORT_RANGE"] = ports_for_ucx(job, place);
  // The user's values override the variables above, but not those below, which describe the job.
  std::erase_if(variables,
                [&](const auto& variable) { return inherited.contains(variable.first); });
  variables.insert({
      {"PLATOON_JOB_ID", job.job_id},
      {"WORLD_SIZE", world_size},
      {"LOCAL_WORLD_SIZE", local_size},
      {"GROUP_RANK", host_index},
      {"GROUP_WORLD_SIZE", host_count},
      {"ROLE_NAME", torchrun.role},
      {"ROLE_WORLD_SIZE", world_size},
      {"TORCHELASTIC_RUN_ID", torchrun.run_id.empty() ? job.job_id : torchrun.run_id},
      {"TORCHELASTIC_RESTART_COUNT", std::to_string(job.roster.attempt)},
      {"TORCHELASTIC_MAX_RESTARTS", std::to_string(job.plan.max_restarts.value)},
      {"TORCHELASTIC_USE_AGENT_STORE", "False"},  // rank 0 hosts PyTorch's store
  });
  // Lightning's and DeepSpeed's names for the same numbers.
  if (!job.plan.torchrun) {
    variables.insert({{"NODE_RANK", host_index},
                      {"LOCAL_SIZE", local_size},
                      {"CROSS_RANK", host_index},
                      {"CROSS_SIZE", host_count}});
  }
  if (!job.plan.torchrun || job.roster.hosts.size() > 1)
    variables.merge(proxy_exemptions(job, inherited));
  return variables;
}

Environment trainer_variables(const JobFacts& job, int place, const Environment& inherited,
                              bool sees_no_gpu) {
  if (job.roster.world_size() == 1 || job.plan.torchrun) return {};
  const int workers = job.roster.hosts[place].workers;
  Environment variables;
  if (sees_no_gpu) {
    variables["ACCELERATE_USE_CPU"] = "true";
    variables["PL_TRAINER_DEVICES"] = std::to_string(workers);
  }
  // With several GPUs, Lightning finds the job by itself, and reports a missing `num_nodes`.
  if (sees_no_gpu || workers == 1) {
    variables["PL_TRAINER_NUM_NODES"] = std::to_string(job.roster.hosts.size());
  }
  std::erase_if(variables,
                [&](const auto& variable) { return inherited.contains(variable.first); });
  return variables;
}

Environment worker_variables(const JobFacts& job, int rank, const Environment& inherited) {
  const Roster::Process& worker = job.roster.worker(rank);
  Environment variables{
      {"RANK", std::to_string(rank)},
      {"ROLE_RANK", std::to_string(rank)},
      {"LOCAL_RANK", std::to_string(worker.local_rank)},
      {"PLATOON_DEVICE", worker.device},
      {"PLATOON_DEVICE_INDEX", std::to_string(worker.device_index)},
  };
  if (job.plan.torchrun && job.plan.torchrun->has_virtual_local_rank) variables["LOCAL_RANK"] = "0";
  if (!job.plan.command.experiment.empty()) {
    const std::string flags = value_of(inherited, "THEANO_FLAGS");
    variables["THEANO_FLAGS"] =
        flags + (flags.empty() ? "" : ",") + "device=" + theano_device(worker);
  }
  return variables;
}

std::vector<std::string> own_arguments(const config::Plan& plan,
                                       const std::vector<std::string>& common, int local_rank) {
  if (!plan.torchrun) return {};
  std::vector<std::string> arguments = common;
  for (std::string& argument : arguments) argument = with_local_rank(argument, local_rank);
  if (arguments == common) arguments.clear();
  return arguments;
}

std::string python_for(const config::Plan& plan, const config::Host& host,
                       const Environment& launcher_environment) {
  return plan.python.value.empty() ? pinned("python3", plan, host, launcher_environment)
                                   : plan.python.value;
}

link::WorkerCommand command_for(const config::Plan& plan, const config::Host& host,
                                const Environment& launcher_environment) {
  const config::Command& command = plan.command;
  if (command.experiment.empty()) {
    return {.program = pinned(command.program, plan, host, launcher_environment),
            .arguments = command.arguments};
  }
  return {.experiment = command.experiment,
          .python = python_for(plan, host, launcher_environment),
          .arguments = command.arguments};
}

}  // namespace platoon::launcher
