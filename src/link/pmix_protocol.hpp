#pragma once

// The messages between an agent and its platoon-pmix. They are frames on a socket, which is the
// standard input of platoon-pmix.

#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/environment.hpp"
#include "link/mpi.hpp"

namespace platoon::link::pmix_protocol {

// The agent's first message.
struct PmixJob {
  MpiLayout layout;
  std::string folder;  // private, and the agent's to remove
  static auto fields(auto& self) { return std::tie(self.layout, self.folder); }
};

// Answers each MpiFinalized, MpiAborted and Log, in order. The rank is blocked until then, so that
// its exit cannot overtake those messages.
struct Acknowledged {};

using ToServer = std::variant<PmixJob, Fenced, Acknowledged>;

struct Ready {
  std::vector<Environment> variables;  // by local rank
  static auto fields(auto& self) { return std::tie(self.variables); }
};

// Text for the rank's standard error. Open MPI 5 leaves it to the server to print its errors.
struct Log {
  int rank = 0;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.rank, self.text); }
};

using FromServer = std::variant<Ready, MpiReport, Log>;

}  // namespace platoon::link::pmix_protocol
