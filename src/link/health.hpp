#pragma once

// The requests by which a job learns whether a host is fit for its next attempt, and tells the
// host's other users if it is not. The agent only reports; the launcher judges. A change here
// raises link::kVersion.

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/environment.hpp"
#include "link/inventory.hpp"

namespace platoon::link {

// An error that NVIDIA's driver has written to the kernel's log.
struct Xid {
  std::string slot;  // a bus without its function: 0000:3b:00
  int number = 0;

  bool operator==(const Xid&) const = default;
  static auto fields(auto& self) { return std::tie(self.slot, self.number); }
};

struct GpusChecked {
  Inventory inventory;
  std::vector<Xid> xids;  // since the last Start or CheckGpus; none before the first Start
  static auto fields(auto& self) { return std::tie(self.inventory, self.xids); }
};

// Lists the GPUs again, between two attempts.
struct CheckGpus {
  using Reply = GpusChecked;
  std::int64_t timeout_ms = 0;  // for each run of a tool
  static auto fields(auto& self) { return std::tie(self.timeout_ms); }
};

struct HealthCheckEnded {
  std::string failure;  // "exited with code 1"; empty if it has passed
  std::string output;   // its last lines
  static auto fields(auto& self) { return std::tie(self.failure, self.output); }
};

// Runs the user's --health-check in the folder and the environment that Prepare has given.
struct RunHealthCheck {
  using Reply = HealthCheckEnded;
  std::string command;
  Environment variables;
  std::int64_t timeout_ms = 0;
  static auto fields(auto& self) { return std::tie(self.command, self.variables, self.timeout_ms); }
};

// Why a job does without this host. Any user of the host can publish one, so its text is untrusted.
struct Exclusion {
  std::string user;
  std::string job;
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.user, self.job, self.reason); }
};

// Shows the host's users why the agent's job leaves the host out. An empty reason ends that.
struct PublishExclusion {
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

}  // namespace platoon::link
