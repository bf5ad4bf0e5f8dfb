#include "base/interfaces.hpp"
#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher::frameworks {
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

}  // namespace

const Framework kJax{.name = "jax", .set_variables = set_jax_variables};

}  // namespace platoon::launcher::frameworks
