#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher::frameworks {
namespace {

// Horovod takes its ranks from whichever MPI it was built with.
void set_horovod_variables(WorkerSetup& worker) {
  kEitherMpi.set_variables(worker);
  // Its other controller, Gloo's, would find no rendezvous and make each worker a job of one.
  worker.set("HOROVOD_CONTROLLER", "mpi");
}

}  // namespace

const Framework kHorovod{.name = "horovod",
                         .set_variables = set_horovod_variables,
                         .needs_pmi = true,
                         .needs_pmix = true};

}  // namespace platoon::launcher::frameworks
