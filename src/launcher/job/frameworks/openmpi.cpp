#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher::frameworks {
namespace {

// The agent adds those that lead to its PMIx server.
void set_openmpi_variables(WorkerSetup& worker) {
  // Open MPI does not read mpirun's variables, but programs do.
  worker.set("OMPI_COMM_WORLD_RANK", worker.get("RANK"));
  worker.set("OMPI_COMM_WORLD_SIZE", worker.get("WORLD_SIZE"));
  worker.set("OMPI_COMM_WORLD_LOCAL_RANK", worker.get("LOCAL_RANK"));
  worker.set("OMPI_COMM_WORLD_NODE_RANK", worker.get("LOCAL_RANK"));
  worker.set("OMPI_COMM_WORLD_LOCAL_SIZE", worker.get("LOCAL_WORLD_SIZE"));
  worker.set("OMPI_UNIVERSE_SIZE", worker.get("WORLD_SIZE"));

  // Under a launcher that it does not know, version 4.1 runs as a job of one, PMIx or not.
  worker.set("OMPI_MCA_schizo", "ompi");
  worker.set("OMPI_MCA_ess", "pmi");
  // The server has what a fence has brought, and fetches nothing on demand.
  worker.set("OMPI_MCA_pmix_base_async_modex", "0");
  worker.set("OMPI_MCA_pmix_base_collect_data", "1");

  const HostSetup& host = worker.host();
  // Open MPI takes an interface to use or some to avoid, never both.
  if (worker.get("OMPI_MCA_btl_tcp_if_exclude").empty()) {
    worker.set_default("OMPI_MCA_btl_tcp_if_include", host.meeting.interface.name);
  }
  if (std::ssize(host.placement.workers) > host.cores) {
    worker.set_default("OMPI_MCA_mpi_yield_when_idle", "1");
  }
}

}  // namespace

const Framework kOpenMpi{
    .name = "openmpi", .set_variables = set_openmpi_variables, .needs_pmix = true};

}  // namespace platoon::launcher::frameworks
