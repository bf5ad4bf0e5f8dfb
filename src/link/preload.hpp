#pragma once

// What launcher and agent say about --preload. A change here raises kVersion in link/messages.hpp.

#include <string>
#include <tuple>
#include <vector>

#include "base/environment.hpp"

namespace platoon::link {

// Has the agent start a fork server for its workers. It follows Prepared, on a spare too.
struct Preload {
  std::vector<std::string> modules;
  Environment variables;  // those of Start that Python or a library reads as it loads
  bool may_restart = false;
  bool is_sweeps_run = false;
  static auto fields(auto& self) {
    return std::tie(self.modules, self.variables, self.may_restart, self.is_sweeps_run);
  }
};

// Submodules of the preloaded packages that a worker has imported, in that order. The launcher
// passes them on to the other hosts, since a spare has no worker to learn from.
struct ImportsLearned {
  std::vector<std::string> modules;
  static auto fields(auto& self) { return std::tie(self.modules); }
};

// Workers of this host start without the fork server.
struct StartsCold {
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

}  // namespace platoon::link
