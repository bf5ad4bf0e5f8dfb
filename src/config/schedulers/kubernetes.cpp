// Reads the allocation in the launcher pod of a Kubeflow MPIJob, a Kubeflow TrainJob or a Volcano
// job. Each operator lists the pods for mpirun, and puts the job's key where ssh looks for it.

#include <algorithm>
#include <initializer_list>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/context.hpp"
#include "config/error.hpp"
#include "config/hosts/hostfile.hpp"
#include "config/limits.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {
namespace {

// Which variables the operator sets depends on the job's mpiImplementation.
std::optional<Word> first_set(const LaunchContext& context,
                              std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = variable(context, name); !value.empty()) {
      return Word{std::move(value), name};
    }
  }
  return std::nullopt;
}

Allocation read_pods(std::string owner, const Word& file, LaunchContext context) {
  // The address of a pod that is still starting says nothing about it.
  context.is_own_name = nullptr;
  // Early operators leave slotsPerWorker out of the file.
  const auto slots = first_set(context, {"OMPI_MCA_orte_set_default_slots", "I_MPI_PERHOST"});

  Allocation allocation{std::move(owner), read_hostfile(file, context)};
  for (Host& host : allocation.hosts) {
    host.is_pod = true;
    if (slots && !host.workers.value) host.workers = {parse_worker_count(*slots), slots->source};
  }
  return allocation;
}

std::optional<Word> mpi_hostfile(const LaunchContext& context) {
  return first_set(context, {"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile",
                             "I_MPI_HYDRA_HOST_FILE", "HYDRA_HOST_FILE"});
}

}  // namespace

std::optional<Allocation> kubeflow_allocation(const std::string& role,
                                              const LaunchContext& context) {
  if (role != "launcher") return std::nullopt;
  return read_pods(
      "the MPIJob",
      mpi_hostfile(context).value_or(Word{"/etc/mpi/hostfile", "the MPIJob's hostfile"}), context);
}

// A TrainJob has no variable of its own. Outside Kubernetes, or where the file is empty or
// missing, the same variables are only a user's or a site's default for mpirun.
std::optional<Allocation> mpi_hostfile_allocation(const std::string& /*file*/,
                                                  const LaunchContext& context) {
  if (!first_set(context, {"KUBERNETES_SERVICE_HOST"})) return std::nullopt;
  // A worker of an MPIJob or of Platoon may have inherited the variable.
  if (first_set(context, {"K_MPI_JOB_ROLE", "PLATOON_JOB_ID"})) return std::nullopt;
  const Word file = *mpi_hostfile(context);
  const auto is_comment = [](const std::string& line) { return line.starts_with('#'); };
  if (std::ranges::all_of(
          nonblank_lines(read_file_or_empty(local_path(file, context), kMaxFileBytes)),
          is_comment)) {
    return std::nullopt;
  }
  return read_pods("the TrainJob", file, context);
}

// The mpi plug-in gives the master pod the workers' names.
std::optional<Allocation> volcano_allocation(const std::string& hosts,
                                             const LaunchContext& context) {
  const auto is_volcanos = [](const auto& entry) { return entry.first.starts_with("VC_"); };
  if (std::ranges::none_of(context.environment, is_volcanos) ||
      first_set(context, {"PLATOON_JOB_ID"})) {
    return std::nullopt;
  }
  Allocation allocation{"the Volcano job", parse_node_list({hosts, "MPI_HOST"})};
  for (Host& host : allocation.hosts) host.is_pod = true;
  return allocation;
}

}  // namespace platoon::config
