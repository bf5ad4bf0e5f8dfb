#include "launcher/job/frameworks/framework.hpp"

// For programs that choose their MPI as they run, such as mpi4py's. Each MPI takes its own server
// and ignores the other's.
namespace platoon::launcher::frameworks {
namespace {

void set_either_mpi_variables(WorkerSetup& worker) {
  kMpich.set_variables(worker);
  kOpenMpi.set_variables(worker);
}

}  // namespace

const Framework kEitherMpi{.name = "mpi",
                           .set_variables = set_either_mpi_variables,
                           .needs_pmi = true,
                           .needs_pmix = true};

}  // namespace platoon::launcher::frameworks
