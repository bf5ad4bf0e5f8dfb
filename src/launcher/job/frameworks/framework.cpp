#include "launcher/job/frameworks/framework.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/interfaces.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

void set_jax_variables(WorkerSetup& worker) {
  const std::string coordinator = endpoint_of(worker.get("MASTER_ADDR"), worker.get("MASTER_PORT"));
  worker.set_default("JAX_COORDINATOR_ADDRESS", coordinator);
  worker.set_default("JAX_LOCAL_DEVICE_IDS", worker.get("PLATOON_DEVICE_INDEX"));
  // JAX has no variables of its own for rank and size. It reads Open MPI's if this one exists.
  worker.set("OMPI_MCA_orte_hnp_uri", "0.0;tcp://" + coordinator);
  worker.set("OMPI_COMM_WORLD_RANK", worker.get("RANK"));
  worker.set("OMPI_COMM_WORLD_SIZE", worker.get("WORLD_SIZE"));
  worker.set("OMPI_COMM_WORLD_LOCAL_RANK", worker.get("LOCAL_RANK"));
}

void set_tensorflow_variables(WorkerSetup& worker) {
  worker.set(
      "TF_CONFIG",
      fmt::format(R"({{"cluster":{{"worker":["{}"]}},"task":{{"type":"worker","index":{}}}}})",
                  join(worker.endpoints(), R"(",")"), worker.rank()));
}

// The agent adds PMI_FD.
void set_mpich_variables(WorkerSetup& worker) {
  worker.set("PMI_RANK", worker.get("RANK"));
  worker.set("PMI_SIZE", worker.get("WORLD_SIZE"));
  worker.set("MPI_LOCALRANKID", worker.get("LOCAL_RANK"));
  worker.set("MPI_LOCALNRANKS", worker.get("LOCAL_WORLD_SIZE"));
  // Left to itself, MPICH 5 refuses to choose where PMIx is offered too.
  worker.set_default("MPIR_CVAR_PMI_VERSION", "1");
  // These bear only on libfabric's TCP, so a faster fabric stays in use.
  worker.set_default("FI_TCP_IFACE", worker.host().network_choice.interface.name);
  worker.set_default("FI_SOCKETS_IFACE", worker.host().network_choice.interface.name);
}

// The agent adds the variables that lead to its PMIx server.
void set_openmpi_variables(WorkerSetup& worker) {
  // Open MPI does not read mpirun's variables, but programs do.
  worker.set("OMPI_COMM_WORLD_RANK", worker.get("RANK"));
  worker.set("OMPI_COMM_WORLD_SIZE", worker.get("WORLD_SIZE"));
  worker.set("OMPI_COMM_WORLD_LOCAL_RANK", worker.get("LOCAL_RANK"));
  worker.set("OMPI_COMM_WORLD_NODE_RANK", worker.get("LOCAL_RANK"));
  worker.set("OMPI_COMM_WORLD_LOCAL_SIZE", worker.get("LOCAL_WORLD_SIZE"));
  worker.set("OMPI_UNIVERSE_SIZE", worker.get("WORLD_SIZE"));

  // Under a launcher that it does not know, Open MPI 4.1 runs as a job of one, even with PMIx.
  worker.set("OMPI_MCA_schizo", "ompi");
  worker.set("OMPI_MCA_ess", "pmi");
  // Platoon's PMIx server has only the data that fences collect, and fetches nothing on demand.
  worker.set("OMPI_MCA_pmix_base_async_modex", "0");
  worker.set("OMPI_MCA_pmix_base_collect_data", "1");

  const HostSetup& host = worker.host();
  // Open MPI takes an interface to use or some to avoid, never both.
  if (!host.is_configured("OMPI_MCA_btl_tcp_if_exclude")) {
    worker.set_default("OMPI_MCA_btl_tcp_if_include", host.network_choice.interface.name);
  }
  if (std::ssize(host.placement.workers) > host.cores.usable) {
    worker.set_default("OMPI_MCA_mpi_yield_when_idle", "1");
  }
}

// For programs that choose their MPI as they run, such as mpi4py's. Each MPI takes its own server
// and ignores the other's.
void set_either_mpi_variables(WorkerSetup& worker) {
  set_mpich_variables(worker);
  set_openmpi_variables(worker);
}

// Horovod takes its ranks from whichever MPI it was built with.
void set_horovod_variables(WorkerSetup& worker) {
  set_either_mpi_variables(worker);
  // Its other controller, Gloo's, would find no rendezvous and make each worker a job of one.
  worker.set("HOROVOD_CONTROLLER", "mpi");
}

constexpr Framework kFrameworks[] = {
    {.name = "none"},
    {.name = "jax", .set_variables = set_jax_variables},
    {.name = "tensorflow",
     .set_variables = set_tensorflow_variables,
     .needs_worker_ports = true,
     .takes_every_gpu = true},
    {.name = "mpich", .set_variables = set_mpich_variables, .needs_pmi = true},
    {.name = "openmpi", .set_variables = set_openmpi_variables, .needs_pmix = true},
    {.name = "mpi",
     .set_variables = set_either_mpi_variables,
     .needs_pmi = true,
     .needs_pmix = true},
    {.name = "horovod",
     .set_variables = set_horovod_variables,
     .needs_pmi = true,
     .needs_pmix = true},
};

}  // namespace

const Framework& framework_named(const std::string& name) {
  const Framework* found = std::ranges::find(kFrameworks, name, &Framework::name);
  return found == std::end(kFrameworks) ? kFrameworks[0] : *found;
}

std::string WorkerSetup::get(const std::string& name) const {
  if (worker_.variables.contains(name)) return worker_.variables.at(name);
  return value_of(start_.variables.contains(name) ? start_.variables : host().environment, name);
}

void WorkerSetup::set(const std::string& name, std::string value) {
  worker_.variables[name] = std::move(value);
}

void WorkerSetup::set_default(const std::string& name, std::string value) {
  if (!host().is_configured(name)) set(name, std::move(value));
}

}  // namespace platoon::launcher
