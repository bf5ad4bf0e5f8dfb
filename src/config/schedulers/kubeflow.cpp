// Reads the allocation in the launcher pod of a Kubeflow MPIJob. The operator mounts a hostfile,
// and puts the job's key where ssh looks for it.

#include <initializer_list>

#include "config/context.hpp"
#include "config/hosts/hostfile.hpp"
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

}  // namespace

std::optional<Allocation> kubeflow_allocation(const std::string& role,
                                              const LaunchContext& context) {
  if (role != "launcher") return std::nullopt;
  const Word file = first_set(context, {"OMPI_MCA_orte_default_hostfile", "I_MPI_HYDRA_HOST_FILE",
                                        "HYDRA_HOST_FILE"})
                        .value_or(Word{"/etc/mpi/hostfile", "the MPIJob's hostfile"});
  // Early operators leave slotsPerWorker out of the file.
  const auto slots = first_set(context, {"OMPI_MCA_orte_set_default_slots", "I_MPI_PERHOST"});

  Allocation allocation{"the MPIJob", read_hostfile(file, context)};
  for (Host& host : allocation.hosts) {
    host.is_pod = true;
    if (slots && !host.workers.value) host.workers = {parse_worker_count(*slots), slots->source};
  }
  return allocation;
}

}  // namespace platoon::config
