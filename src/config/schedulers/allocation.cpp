#include "config/schedulers/allocation.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/files.hpp"
#include "config/hosts/host_list.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

struct Scheduler {
  const char* marker;
  std::optional<Allocation> (*read)(const std::string& marker_value, const Context&);
};

// The first that answers counts. Slurm comes before PBS, whose variables it can imitate.
constexpr Scheduler kSchedulers[] = {{"K_MPI_JOB_ROLE", kubeflow_allocation},
                                     {"SLURM_JOB_ID", slurm_allocation},
                                     {"PBS_JOBID", pbs_allocation},
                                     {"LSB_JOBID", lsf_allocation}};

std::optional<Allocation> ask(const Scheduler& scheduler, const Context& context) {
  const std::string value = variable(context, scheduler.marker);
  try {
    return value.empty() ? std::nullopt : scheduler.read(value, context);
  } catch (const Error& error) {
    // A tmux server, for one, hands a job's variables to shells long after the job's end.
    throw Error(fmt::format("{}\nif this is not inside a scheduler's job, unset {}", error.what(),
                            scheduler.marker));
  }
}

// Schedulers, `hostname` and users disagree on whether a name has its domain. An address is whole.
std::string short_name(const std::string& name) {
  const std::string first = name.substr(0, name.find('.'));
  return to_lower(is_digits(first) ? name : first);
}

// Finds an allocation's host by its name, or by a short name that no other has.
class Finder {
 public:
  explicit Finder(const std::vector<Host>& hosts) {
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
  constexpr std::size_t kShown = 4;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(hosts.size(), kShown); ++i) names.push_back(hosts[i].name);
  return join(names, ", ") +
         (hosts.size() > kShown ? fmt::format(" and {} more", hosts.size() - kShown) : "");
}

}  // namespace

std::optional<Allocation> find_allocation(const Context& context) {
  for (const Scheduler& scheduler : kSchedulers) {
    std::optional<Allocation> allocation = ask(scheduler, context);
    if (!allocation) continue;
    allocation->marker = scheduler.marker;
    const std::string& own_node = allocation->own_node;
    if (const auto here =
            Finder(allocation->hosts).find(own_node.empty() ? context.host_name : own_node)) {
      allocation->hosts[*here].is_local = true;
      allocation->hosts[*here].name = context.host_name;
    }
    return allocation;
  }
  return std::nullopt;
}

std::vector<Host> within(const Allocation& allocation, std::vector<Host> named,
                         bool keeps_spelling) {
  // Slurm's name for this machine need not be its host name.
  std::vector<Host> nodes = allocation.hosts;
  for (Host& node : nodes) node.name = node.step ? node.step->node : node.name;
  const Finder by_node(nodes);
  const Finder by_host(allocation.hosts);

  std::set<std::size_t> taken;
  for (Host& host : named) {
    const Word word{host.name, host.source};
    std::optional<std::size_t> position = by_host.find(host.name);
    if (!position) position = by_node.find(host.name);
    if (!position) {
      reject(word, fmt::format("is not a host of {}, which has {}; name only those, or unset {} to "
                               "leave the allocation",
                               printable(allocation.owner), some_names(nodes), allocation.marker));
    }
    if (!taken.insert(*position).second) reject(word, "names a host a second time; name it once");

    const Host& given = allocation.hosts[*position];
    host.slots = given.slots;
    host.is_pod = given.is_pod;
    if (!host.workers.value) host.workers = given.workers;
    // A user or a port asks for SSH.
    if (host.user.empty() && host.port == 0) {
      host.step = given.step;
      host.is_local = given.is_local;
    }
    if (host.is_local || (!keeps_spelling && !given.is_local)) host.name = given.name;
  }
  return named;
}

void settle_ways_in(Plan& plan, const Allocation& allocation, const Context& context,
                    const Warn& warn) {
  // On one node the launcher already stands in the job, perhaps in a container that a new step
  // would leave.
  const bool stays_here =
      plan.hosts.size() == 1 && plan.hosts.front().is_local && !allocation.own_node.empty();
  if (stays_here || !plan.rsh.value.empty()) {
    for (Host& host : plan.hosts) host.step.reset();
  }
  // Another command may be the scheduler's own, which passes the grants on.
  const std::string command = plan.rsh.value.substr(0, plan.rsh.value.find(' '));
  if (!command.empty() && command != "ssh" && !command.ends_with("/ssh")) return;

  const auto takes_any_gpu = [](const Host& host) {
    return !host.is_local && !host.step && !host.is_pod && !host.devices.value;
  };
  const auto other = std::ranges::find_if(plan.hosts, takes_any_gpu);
  if (other == plan.hosts.end() || plan.free.value) return;
  // The shell of salloc has no mask, whatever its job has been granted.
  if (!allocation.hosts.front().step && variable(context, "CUDA_VISIBLE_DEVICES").empty()) return;
  warn(fmt::format(
      "an SSH login to {} is not told which GPUs {} has there, and may take another job's; unless "
      "the hosts are all yours, list their devices or add --free",
      other->name, printable(allocation.owner)));
}

}  // namespace platoon::config
