#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher::frameworks {
namespace {

// The agent adds PMI_FD.
void set_mpich_variables(WorkerSetup& worker) {
  worker.set("PMI_RANK", worker.get("RANK"));
  worker.set("PMI_SIZE", worker.get("WORLD_SIZE"));
  worker.set("MPI_LOCALRANKID", worker.get("LOCAL_RANK"));
  worker.set("MPI_LOCALNRANKS", worker.get("LOCAL_WORLD_SIZE"));
  // Left to itself, MPICH 5 refuses to choose where PMIx is offered too.
  worker.set_default("MPIR_CVAR_PMI_VERSION", "1");
  // These bear only on libfabric's TCP, so a faster fabric stays in use.
  worker.set_default("FI_TCP_IFACE", worker.host().meeting.interface.name);
  worker.set_default("FI_SOCKETS_IFACE", worker.host().meeting.interface.name);
}

}  // namespace

const Framework kMpich{.name = "mpich", .set_variables = set_mpich_variables, .needs_pmi = true};

}  // namespace platoon::launcher::frameworks
