#pragma once

#include <string>

#include "base/environment.hpp"
#include "config/plan.hpp"
#include "launcher/job/roster.hpp"

// A worker's environment is these three, each laid over the one before, and its device masks.
namespace platoon::launcher {

// The host's login, then what travels of the launcher's, then the user's settings. What an outer
// launcher left is dropped, since frameworks take their rank from whatever they find.
Environment inherited_environment(const Environment& login, const Environment& launcher,
                                  const config::Host& host);

struct JobFacts {
  const config::Plan& plan;
  const Roster& roster;
  std::string job_id;
  int master_port = 0;
};

// `place` is the host's place in the roster.
Environment host_variables(const JobFacts& job, int place, const Environment& inherited, int cores);
Environment worker_variables(const JobFacts& job, int rank, const Environment& inherited);

}  // namespace platoon::launcher
