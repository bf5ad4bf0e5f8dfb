#include "config/schedulers/allocation.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/error.hpp"
#include "config/hosts/host_list.hpp"
#include "config/limits.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

struct Scheduler {
  const char* job_variable;
  std::optional<Allocation> (*read)(const std::string& value, const LaunchContext&);
};

// The first to find an allocation is used. Slurm comes before PBS, whose variables it can imitate.
// MPI's own variables come last, since the scripts of any scheduler may set them.
constexpr Scheduler kSchedulers[] = {
    {"K_MPI_JOB_ROLE", kubeflow_allocation},
    {"SLURM_JOB_ID", slurm_allocation},
    {"PBS_JOBID", pbs_allocation},
    {"LSB_JOBID", lsf_allocation},
    {"PE_HOSTFILE", grid_engine_allocation},
    {"OAR_NODEFILE", oar_allocation},
    {"COBALT_NODEFILE", cobalt_allocation},
    {"FLUX_URI", flux_allocation},
    {"MPI_HOST", volcano_allocation},
    {"OMPI_MCA_orte_default_hostfile", mpi_hostfile_allocation},
    {"PRTE_MCA_prte_default_hostfile", mpi_hostfile_allocation},
    {"I_MPI_HYDRA_HOST_FILE", mpi_hostfile_allocation},
    {"HYDRA_HOST_FILE", mpi_hostfile_allocation},
};

std::optional<Allocation> read_allocation(const Scheduler& scheduler,
                                          const LaunchContext& context) {
  const std::string value = variable(context, scheduler.job_variable);
  try {
    return value.empty() ? std::nullopt : scheduler.read(value, context);
  } catch (const Error& error) {
    // The variables may be stale: tmux, for example, passes them to new shells after the job's end.
    throw Error(fmt::format("{}\nif this is not inside a scheduler's job, unset {}", error.what(),
                            scheduler.job_variable));
  }
}

// Finds an allocation's host by its name, or by a short name that no other has.
class NodeIndex {
 public:
  explicit NodeIndex(const std::vector<Host>& hosts) {
    for (std::size_t i = 0; i < hosts.size(); ++i) {
      by_name_.emplace(to_lower(hosts[i].name), i);
      by_short_name_.emplace(short_name(hosts[i].name), i);
    }
  }

  std::optional<std::size_t> find(const std::string& name) const {
    if (const auto same = by_name_.find(to_lower(name)); same != by_name_.end())
      return same->second;
    const std::string key = short_name(name);
    if (by_short_name_.count(key) != 1) return std::nullopt;
    return by_short_name_.find(key)->second;
  }

 private:
  std::map<std::string, std::size_t> by_name_;
  std::multimap<std::string, std::size_t> by_short_name_;
};

std::string some_names(const std::vector<Host>& hosts) {
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const Host& host : hosts) names.push_back(host.name);
  return first_few(std::move(names), 4);
}

std::optional<std::size_t> find_this_machine(const Allocation& allocation,
                                             const LaunchContext& context) {
  const NodeIndex index(allocation.hosts);
  if (!allocation.own_node.empty()) return index.find(allocation.own_node);
  if (const auto here = index.find(context.host_name)) return here;
  for (std::size_t i = 0; context.is_own_name && i < allocation.hosts.size(); ++i) {
    const Host& host = allocation.hosts[i];
    if (!host.is_pod && !host.step && context.is_own_name(to_lower(host.name))) return i;
  }
  return std::nullopt;
}

}  // namespace

std::string short_name(const std::string& name) {
  const std::string first = name.substr(0, name.find('.'));
  return to_lower(is_digits(first) ? name : first);
}

void add_slots(Allocation& allocation, const Word& name, const Word& slots) {
  std::vector<Host>& hosts = allocation.hosts;
  for (Host& host : parse_node_list(name)) {
    // From the end, since a host's entries are usually neighbours.
    auto listed = std::ranges::find(hosts.rbegin(), hosts.rend(), identity(host), identity);
    if (listed == hosts.rend()) {
      hosts.push_back(std::move(host));
      Allowance(kMaxHosts, "hosts in a job").require(hosts.size(), name);
      listed = hosts.rbegin();
    }
    listed->slots = {listed->slots.value.value_or(0) + parse_worker_count(slots), name.source};
    if (listed->slots.value > kMaxWorkersPerHost)
      reject(name, "has more slots than a host may have");
  }
}

std::vector<Host> parse_node_list(const Word& list) {
  Allowance allowance(kMaxHosts, "hosts in a job");
  std::vector<Host> hosts;
  for (const Word& word : split_list(list)) {
    for (Host& host : parse_hosts(word, allowance)) hosts.push_back(std::move(host));
  }
  if (hosts.empty()) reject(list, "names no node");
  return hosts;
}

std::optional<Allocation> find_allocation(const LaunchContext& context) {
  for (const Scheduler& scheduler : kSchedulers) {
    std::optional<Allocation> allocation = read_allocation(scheduler, context);
    if (!allocation) continue;
    allocation->job_variable = scheduler.job_variable;
    if (const auto here = find_this_machine(*allocation, context)) {
      allocation->hosts[*here].is_local = true;
      allocation->hosts[*here].name = context.host_name;
    }
    return allocation;
  }
  return std::nullopt;
}

std::vector<Host> hosts_within(const Allocation& allocation, std::vector<Host> named,
                               bool keep_names) {
  // Slurm's name for this machine need not be its host name.
  std::vector<Host> nodes = allocation.hosts;
  for (Host& node : nodes) node.name = node.step ? node.step->node : node.name;
  const NodeIndex by_node(nodes);
  const NodeIndex by_host(allocation.hosts);

  std::set<std::size_t> taken;
  for (Host& host : named) {
    const Word word{host.name, host.source};
    std::optional<std::size_t> position = by_host.find(host.name);
    if (!position) position = by_node.find(host.name);
    if (!position) {
      reject(word,
             fmt::format("is not a host of {}, which has {}; name only those, or unset {} to "
                         "leave the allocation",
                         printable(allocation.owner), some_names(nodes), allocation.job_variable));
    }
    if (!taken.insert(*position).second) reject(word, "names a host a second time; name it once");

    const Host& given = allocation.hosts[*position];
    host.slots = given.slots;
    host.is_pod = given.is_pod;
    if (!host.workers.value && !host.devices.value) host.workers = given.workers;
    // A host that was given a user or a port is reached by SSH.
    if (host.user.empty() && host.port == 0) {
      host.step = given.step;
      host.is_local = given.is_local;
    }
    if (host.is_local || (!keep_names && !given.is_local)) host.name = given.name;
  }
  return named;
}

void check_launch_node(const Allocation& allocation, const std::vector<Host>& hosts,
                       const Warn& warn) {
  const std::string& name = allocation.hosts.front().name;
  if (allocation.launch_node != Allocation::LaunchNode::likely || hosts.front().name != name)
    return;
  warn(fmt::format(
      "{0} has one slot in {1} and the other hosts have many, so it may be a launch node; if so, "
      "add --exclude {0}, and if not, name the hosts with -H",
      name, printable(allocation.owner)));
}

void choose_transports(Plan& plan, const Allocation& allocation, const LaunchContext& context,
                       const Warn& warn) {
  // A job on this node alone needs no srun step. The launcher is already inside the job, and
  // perhaps inside a container that a new step would leave.
  const bool stays_here =
      plan.hosts.size() == 1 && plan.hosts.front().is_local && !allocation.own_node.empty();
  if (stays_here || !plan.rsh.value.empty()) {
    for (Host& host : plan.hosts) host.step.reset();
  }
  // An --rsh command other than ssh may be the scheduler's own, which keeps to the job's GPUs.
  const std::string command = plan.rsh.value.substr(0, plan.rsh.value.find(' '));
  if (!command.empty() && command != "ssh" && !command.ends_with("/ssh")) return;

  const auto takes_any_gpu = [](const Host& host) {
    return !host.is_local && !host.step && !host.is_pod && !host.devices.value;
  };
  const auto other = std::ranges::find_if(plan.hosts, takes_any_gpu);
  if (other == plan.hosts.end() || plan.free.value || plan.cpu_workers > 0) return;
  // Without CUDA_VISIBLE_DEVICES the scheduler is not dividing the GPUs. Slurm is the exception,
  // since salloc's shell lacks that variable whatever the job was given.
  if (!allocation.hosts.front().step && variable(context, "CUDA_VISIBLE_DEVICES").empty()) return;
  warn(fmt::format(
      "an SSH login to {} is not told which GPUs {} has there, and may take another job's; unless "
      "the hosts are all yours, list their devices or add --free",
      other->name, printable(allocation.owner)));
}

}  // namespace platoon::config
