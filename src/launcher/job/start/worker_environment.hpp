#pragma once

// What a worker runs, and its environment. The environment is `inherited_environment`,
// `host_variables` and `worker_variables`, each laid over the one before, and then its device
// masks. Under `platoon torchrun` a worker gets torchrun's variables, and none for other
// frameworks.

#include <string>
#include <vector>

#include "base/environment.hpp"
#include "config/plan.hpp"
#include "launcher/job/roster.hpp"
#include "link/requests.hpp"

namespace platoon::launcher {

// The host's login environment, then the launcher's variables that are not tied to its machine,
// then the user's settings. An outer launcher's variables are dropped, since frameworks take their
// rank from whatever they find.
Environment inherited_environment(const Environment& login, const Environment& launcher,
                                  const config::Host& host);

// The launcher's variables that name its hardware, and for which a host has no value of its own.
std::vector<std::string> hardware_left_behind(const Environment& launcher,
                                              const Environment& inherited);

struct JobFacts {
  const config::Plan& plan;
  const Roster& roster;
  std::string job_id;
  int master_port = 0;
};

// The part of `host_variables` that Python and libraries read as they load. It needs no attempt.
Environment startup_variables(const config::Plan& plan, const Environment& inherited, int cores,
                              int workers);
// `place` is the host's place in the roster. The defaults yield to all that `inherited` has.
Environment host_variables(const JobFacts& job, int place, const Environment& inherited, int cores);
// The defaults without which Accelerate and Lightning would let each worker train alone. They take
// a host with no GPU, and Lightning one with a single GPU, for a sign that there is no job to join.
Environment trainer_variables(const JobFacts& job, int place, const Environment& inherited,
                              bool sees_no_gpu);
Environment worker_variables(const JobFacts& job, int rank, const Environment& inherited);

// The arguments of one worker, with torchrun's ${local_rank} filled in. Empty if they are the
// plan's.
std::vector<std::string> own_arguments(const config::Plan& plan,
                                       const std::vector<std::string>& common, int local_rank);

// What `host` is to run. A name that the launcher finds in its PATH becomes that full path, so a
// host that lacks the active Python environment refuses the job rather than use another Python.
link::WorkerCommand command_for(const config::Plan& plan, const config::Host& host,
                                const Environment& launcher_environment);

// The Python that runs an experiment's script on `host`.
std::string python_for(const config::Plan& plan, const config::Host& host,
                       const Environment& launcher_environment);

}  // namespace platoon::launcher
