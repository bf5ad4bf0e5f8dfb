#include "config/schedulers/outer_launcher.hpp"

#include <algorithm>
#include <cstdint>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/json.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {
namespace {

struct OuterLauncher {
  const char* name;  // as in a sentence
  const char* variable;
  // The number of processes or nodes, from the value of `variable`; 0 if it may be several.
  int (*size)(const std::string& value, const LaunchContext&);
  const char* rank_variable;  // empty if there is none
};

// An elastic job gives MIN:MAX.
int size_as_number(const std::string& value, const LaunchContext&) {
  return std::max(1, parse_number<int>(split(value, ':').back()).value_or(1));
}

// People export WORLD_SIZE for their own scripts, but no rank with it.
int size_beside_a_rank(const std::string& value, const LaunchContext& context) {
  const bool has_rank =
      !variable(context, "RANK").empty() || !variable(context, "NODE_RANK").empty();
  return has_rank ? size_as_number(value, context) : 1;
}

// Other programs use the name NUM_PROCESSES too.
int size_of_jax_job(const std::string& value, const LaunchContext& context) {
  return variable(context, "COORDINATOR_ADDRESS").empty() ? 1 : size_as_number(value, context);
}

int size_of_list(const std::string& value, const LaunchContext&) {
  return 1 + static_cast<int>(std::ranges::count(value, ',') + std::ranges::count(value, ';'));
}

// {"cluster": {"chief": ["a:2222"], "worker": ["b:2222"]}, "task": ...}
int size_of_cluster_spec(const std::string& value, const LaunchContext&) {
  const Json spec = Json::parse(value, nullptr, /*allow_exceptions=*/false);
  if (!spec.contains("cluster")) return 1;
  std::size_t size = 0;
  for (const Json& pool : spec["cluster"]) size += pool.size();
  return std::max(1, static_cast<int>(size));
}

// Volcano gives the replicas of each task as VC_<TASK>_NUM.
int size_of_volcano_job(const LaunchContext& context) {
  int size = 0;
  for (const auto& [name, value] : context.environment) {
    if (!name.starts_with("VC_") || !name.ends_with("_NUM")) continue;
    size += parse_number<std::uint16_t>(value).value_or(0);
  }
  return size;
}

// No variable tells a Ray job its nodes.
int size_of_ray_cluster(const std::string&, const LaunchContext& context) {
  const std::optional<std::string> output =
      tool_output({"ray", "list", "nodes", "--format=json", "--filter=state=ALIVE", "--timeout=5"},
                  context.environment);
  const Json nodes = Json::parse(output.value_or(""), nullptr, /*allow_exceptions=*/false);
  return nodes.is_array() ? static_cast<int>(nodes.size()) : 0;
}

int size_from_rank(const std::string& value, const LaunchContext&) { return value == "0" ? 1 : 0; }

// The pods of a plain Indexed Job are often independent. Those of a JobSet, which sets no variable
// of its own, are named JOBSET-JOB-REPLICA-INDEX. Only replica 0 counts, since the name of a plain
// Job often ends in a number too.
int size_of_job_set(const std::string& index, const LaunchContext& context) {
  const std::vector<std::string> parts = split(split(context.host_name, '.').front(), '-');
  const bool is_job_set =
      !variable(context, "JOBSET_NAME").empty() ||
      (parts.size() >= 4 && parts.back() == index && parts[parts.size() - 2] == "0");
  return is_job_set ? size_from_rank(index, context) : 1;
}

// A task of `flux run` is judged by FLUX_JOB_SIZE instead.
int size_of_flux_instance(const std::string&, const LaunchContext& context) {
  if (!variable(context, "FLUX_JOB_ID").empty()) return 1;
  return parse_number<int>(
             trim(tool_output({"flux", "getattr", "size"}, context.environment).value_or("")))
      .value_or(0);
}

// Without SLURM_JOB_ID the user has chosen to leave the allocation.
int size_of_slurm_job(const std::string& value, const LaunchContext& context) {
  return variable(context, "SLURM_JOB_ID").empty() ? 1 : size_as_number(value, context);
}

// Those that name the launcher come before the variables that many launchers set.
constexpr OuterLauncher kOuterLaunchers[] = {
    {"a PyTorchJob or TrainJob", "PET_NNODES", size_as_number, "PET_NODE_RANK"},
    {"a PaddleJob", "PADDLE_NNODES", size_as_number, ""},
    {"a JAXJob", "NUM_PROCESSES", size_of_jax_job, "PROCESS_ID"},
    {"a LeaderWorkerSet", "LWS_GROUP_SIZE", size_as_number, "LWS_WORKER_INDEX"},
    {"SkyPilot", "SKYPILOT_NUM_NODES", size_as_number, "SKYPILOT_NODE_RANK"},
    {"SageMaker", "SM_HOSTS", size_of_list, "SM_CURRENT_HOST_RANK"},
    {"AWS Batch", "AWS_BATCH_JOB_NUM_NODES", size_as_number, "AWS_BATCH_JOB_NODE_INDEX"},
    {"Vertex AI", "CLUSTER_SPEC", size_of_cluster_spec, ""},
    {"Azure ML", "AZUREML_NODE_COUNT", size_as_number, "NODE_RANK"},
    {"Azure Batch or Azure ML", "AZ_BATCH_NODE_LIST", size_of_list, "NODE_RANK"},
    {"HTCondor", "_CONDOR_NPROCS", size_as_number, "_CONDOR_PROCNO"},
    {"Flux", "FLUX_JOB_SIZE", size_as_number, "FLUX_TASK_RANK"},
    {"Cobalt", "COBALT_JOBSIZE", size_as_number, ""},
    {"jsrun", "JSM_NAMESPACE_SIZE", size_as_number, "JSM_NAMESPACE_RANK"},
    {"horovodrun", "HOROVOD_SIZE", size_as_number, "HOROVOD_RANK"},
    {"mpirun", "OMPI_COMM_WORLD_SIZE", size_as_number, "OMPI_COMM_WORLD_RANK"},
    {"mpirun", "MV2_COMM_WORLD_SIZE", size_as_number, "MV2_COMM_WORLD_RANK"},
    {"an MPI launcher", "PMI_SIZE", size_as_number, "PMI_RANK"},
    {"another launcher", "WORLD_SIZE", size_beside_a_rank, "RANK"},
    {"a TFJob or the like", "TF_CONFIG", size_of_cluster_spec, ""},
    {"an MPI launcher", "PMIX_RANK", size_from_rank, "PMIX_RANK"},
    {"srun", "SLURM_PROCID", size_from_rank, "SLURM_PROCID"},
    {"mpiexec", "PALS_RANKID", size_from_rank, "PALS_RANKID"},
    {"aprun", "ALPS_APP_PE", size_from_rank, "ALPS_APP_PE"},
    {"a JobSet", "JOB_COMPLETION_INDEX", size_of_job_set, "JOB_COMPLETION_INDEX"},
    {"Slurm", "SLURM_JOB_NUM_NODES", size_of_slurm_job, ""},
    {"Ray", "RAY_JOB_CONFIG_JSON_ENV_VAR", size_of_ray_cluster, ""},
    {"Flux", "FLUX_URI", size_of_flux_instance, ""},
};

bool is_later_rank(const OuterLauncher& outer, const LaunchContext& context) {
  return parse_number<int>(variable(context, outer.rank_variable)).value_or(0) > 0;
}

void warn_of_running_alone(std::string_view outer, std::string_view sign, int size,
                           const Warn& warn) {
  warn(
      fmt::format("{} shows that {} has started this launcher as one of {} nodes or processes; "
                  "it does not join the others, so this job runs alone. Start Platoon once, with "
                  "all hosts in -H, or start `platoon torchrun` once on each host; if a separate "
                  "job is meant, give -H localhost",
                  sign, outer, size == 0 ? "possibly several" : std::to_string(size)));
}

// The first of these variables that holds a count.
std::optional<int> count_in(const LaunchContext& context,
                            std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const auto count = parse_number<std::uint16_t>(variable(context, name))) return *count;
  }
  return std::nullopt;
}

std::optional<OuterTask> srun_task(const LaunchContext& context) {
  const auto has = [&](const char* name) { return !variable(context, name).empty(); };
  const int rank = count_in(context, {"SLURM_PROCID"}).value_or(0);
  // A batch script has SLURM_PROCID too, and the shell of salloc or `srun --pty` has a step.
  const bool is_task =
      rank > 0 || ((has("SLURM_STEP_ID") || has("SLURM_STEP_NUM_TASKS")) && !has("SLURM_PTY_PORT"));
  // mpirun starts its own daemons as a step, whose variables its processes inherit.
  if (!is_task || has("OMPI_COMM_WORLD_SIZE") || has("MPI_LOCALNRANKS")) return std::nullopt;
  OuterTask task{
      .launcher = "srun",
      .rank = rank,
      .size =
          count_in(context, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NNODES"}).value_or(0),
      .node = count_in(context, {"SLURM_NODEID"}),
      .is_first_on_node = count_in(context, {"SLURM_LOCALID"}).value_or(0) == 0};
  const char* list =
      task.size != 1 && has("SLURM_STEP_NODELIST") ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST";
  if (!has(list)) return task;
  for (Host& host : parse_node_list({variable(context, list), list}))
    task.nodes.push_back(std::move(host.name));
  if (task.size == 1) {
    const auto own = std::ranges::find(task.nodes, variable(context, "SLURMD_NODENAME"));
    task.node = static_cast<int>(own - task.nodes.begin());
    if (own == task.nodes.end()) task.node.reset();
  }
  return task;
}

}  // namespace

std::optional<OuterTask> find_outer_task(const LaunchContext& context) {
  if (std::optional<OuterTask> task = srun_task(context)) return task;
  for (const OuterLauncher& outer : kOuterLaunchers) {
    const std::string value = variable(context, outer.variable);
    const std::optional<int> rank = count_in(context, {outer.rank_variable});
    // The PET_ variables are torchrun's options, and are read as such.
    if (value.empty() || !rank || std::string_view(outer.variable).starts_with("PET_")) continue;
    if (const int size = outer.size(value, context); size != 1) {
      return OuterTask{outer.name, *rank, size};
    }
  }
  return std::nullopt;
}

void check_outer_launcher(const std::vector<Host>& hosts, bool are_chosen, bool are_allocated,
                          const LaunchContext& context, const Warn& warn) {
  // Copies that are each given one host are separate jobs on purpose.
  if (are_chosen && hosts.size() == 1) return;
  // The first copy may be the only one that runs Platoon, for all the hosts.
  const bool has_whole_job = are_allocated || hosts.size() > 1;
  for (const OuterLauncher& outer : kOuterLaunchers) {
    const std::string value = variable(context, outer.variable);
    if (value.empty() || (has_whole_job && !is_later_rank(outer, context))) continue;
    const int size = outer.size(value, context);
    if (size != 1) return warn_of_running_alone(outer.name, outer.variable, size, warn);
  }
  if (const int size = size_of_volcano_job(context); size > 1 && !has_whole_job) {
    warn_of_running_alone("Volcano", "VC_*_NUM", size, warn);
  }
}

}  // namespace platoon::config
