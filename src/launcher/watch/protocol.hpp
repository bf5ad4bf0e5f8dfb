#pragma once

// The frames between a job process and its clients: `platoon ps`, `logs`, `attach` and `stop`. A
// job can outlast an upgrade, so Snapshot and AskStop keep their form and place for ever. Any other
// change raises kVersion. Version 2 has only added the frames about stacks.

#include <unistd.h>

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <variant>

#include "launcher/hangs/wait_profile.hpp"
#include "launcher/terminal/protocol.hpp"
#include "link/messages.hpp"

namespace platoon::launcher::watch {

inline constexpr std::uint32_t kVersion = 2;

// This prefix and the job's id name its abstract socket. Such a socket needs no folder, which a
// logout or clean-up could remove, and lasts just as long as the job process.
inline constexpr const char* kSocketStem = "platoon-job-";
inline std::string socket_prefix() { return kSocketStem + std::to_string(::geteuid()) + "-"; }

// --- To a client

// Sent when a client connects, before each Readings, and when the job ends.
struct Snapshot {
  std::uint32_t version = kVersion;
  std::string folder;    // of the logs
  std::string record;    // what job.json would hold now; empty if too large to send
  std::string activity;  // "stopping" or "restarting" where that says more than the record
  static auto fields(auto& self) {
    return std::tie(self.version, self.folder, self.record, self.activity);
  }
};

struct Reading {
  link::WorkerUse use;
  link::GpuUse gpu;
  static auto fields(auto& self) { return std::tie(self.use, self.gpu); }
};

// The readings of the processes whose agents answered, by ProcessId.
struct Readings {
  std::map<int, Reading> by_process;
  static auto fields(auto& self) { return std::tie(self.by_process); }
};

struct Waits {
  std::map<int, WaitProfile> by_rank;
  static auto fields(auto& self) { return std::tie(self.by_rank); }
};

struct StacksText {
  std::string json;  // as in stacks.json; empty if there are none, or too many to send
  static auto fields(auto& self) { return std::tie(self.json); }
};

using ToClient = std::variant<Snapshot, Readings, WantInput, Waits, StacksText>;

// --- To the StatusServer

struct AskStop {
  bool skips_grace = false;
  static auto fields(auto& self) { return std::tie(self.skips_grace); }
};

// Takes a run that has not started out of its sweep. Only a sweep gets this, and no release without
// it has sweeps.
struct AskStopRun {
  int number = 0;
  static auto fields(auto& self) { return std::tie(self.number); }
};

// Samples the stacks for a while, and is answered by Waits.
struct AskWaits {
  std::int64_t window_ms = 0;
  static auto fields(auto& self) { return std::tie(self.window_ms); }
};

// Answered by StacksText.
struct AskStacks {
  std::vector<int> ranks;  // empty: all
  bool wants_native = false;
  static auto fields(auto& self) { return std::tie(self.ranks, self.wants_native); }
};

// How long the hosts get to read stacks: beyond the window of AskWaits, and for AskStacks.
inline constexpr std::chrono::milliseconds kWaitsOvertime{2500};
inline constexpr std::chrono::milliseconds kStacksTimeout{10'000};

// Each link::Input is answered by WantInput once the job has room for another. Signalled goes only
// to a sweep, from the command that has queued it, which is the same executable as its queue.
using ToServer =
    std::variant<AskStop, link::Measure, link::Input, AskStopRun, Signalled, AskWaits, AskStacks>;

}  // namespace platoon::launcher::watch
