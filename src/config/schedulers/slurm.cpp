// Reads Slurm's allocation from the variables of sbatch, salloc or srun. The launcher later starts
// each host's agent as an srun step.

#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/hosts/host_list.hpp"
#include "config/limits.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {
namespace {

Word word_of(const LaunchContext& context, const std::string& name) {
  return {variable(context, name), name};
}

// "2(x3),1" is 2, 2, 2 and 1.
std::vector<int> parse_task_counts(const Word& list) {
  std::vector<int> counts;
  Allowance allowance(kMaxHosts, "hosts in a job");
  for (const std::string& part : split(list.text, ',')) {
    const std::size_t open = part.ends_with(')') ? part.find("(x") : std::string::npos;
    const auto times =
        open == std::string::npos
            ? 1
            : parse_number<std::size_t>(part.substr(open + 2, part.size() - open - 3));
    if (!times) reject(list, "is not a list of counts, such as 2(x3),1");
    allowance.take(*times, list);
    counts.insert(counts.end(), *times, parse_worker_count({part.substr(0, open), list.source}));
  }
  return counts;
}

// Adds the nodes of a job, or of one component of a heterogeneous job, whose variables end in
// `suffix`.
void add_component(std::vector<Host>& all, const LaunchContext& context, const std::string& suffix,
                   Allowance& allowance) {
  const Word job = word_of(context, "SLURM_JOB_ID" + suffix);
  if (!is_digits(job.text)) reject(job, "is not the number of a job");
  const Word nodes = word_of(context, "SLURM_JOB_NODELIST" + suffix);
  std::vector<Host> hosts = parse_node_list(nodes);
  allowance.take(hosts.size(), nodes);

  // SLURM_TASKS_PER_NODE counts CPUs if the job asked for no number of tasks, and inside a step may
  // cover only some of the nodes. It is used in neither case.
  const Word tasks = word_of(context, "SLURM_TASKS_PER_NODE" + suffix);
  const bool has_tasks = !variable(context, "SLURM_NTASKS" + suffix).empty() ||
                         !variable(context, "SLURM_NTASKS_PER_NODE" + suffix).empty();
  const std::vector<int> counts =
      has_tasks && !tasks.text.empty() ? parse_task_counts(tasks) : std::vector<int>();
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    hosts[i].step = {job.text, hosts[i].name};
    if (counts.size() == hosts.size()) hosts[i].slots = {counts[i], tasks.source};
    all.push_back(std::move(hosts[i]));
  }
}

}  // namespace

std::optional<Allocation> slurm_allocation(const std::string& job, const LaunchContext& context) {
  // A login that pam_slurm_adopt has put in a job has its number, but no nodes.
  if (variable(context, "SLURM_JOB_NODELIST").empty()) return std::nullopt;

  Allocation allocation{.owner = "Slurm job " + job,
                        .own_node = variable(context, "SLURMD_NODENAME")};
  Allowance allowance(kMaxHosts, "hosts in a job");
  const int components = parse_number<int>(variable(context, "SLURM_HET_SIZE")).value_or(0);
  if (components < 2) add_component(allocation.hosts, context, "", allowance);
  for (int i = 0; components >= 2 && i < components; ++i) {
    add_component(allocation.hosts, context, fmt::format("_HET_GROUP_{}", i), allowance);
  }
  std::set<std::string> names;
  for (const Host& host : allocation.hosts) {
    if (names.insert(identity(host)).second) continue;
    reject({host.name, host.source}, "is in the job twice; give each component its own nodes");
  }

  // Task 0 is allowed, since it may be the shell of `srun --pty`, whose other tasks run nothing.
  if (const std::string task = variable(context, "SLURM_PROCID"); !task.empty() && task != "0") {
    allocation.misuse = fmt::format(
        "this launcher is task {} of an srun, and each task would start the whole job; run "
        "Platoon once, without srun, or use `platoon torchrun`",
        task);
  }
  return allocation;
}

}  // namespace platoon::config
