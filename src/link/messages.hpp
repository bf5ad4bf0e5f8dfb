#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "base/environment.hpp"
#include "base/interfaces.hpp"
#include "base/process.hpp"
#include "link/inventory.hpp"
#include "link/mpi.hpp"
#include "link/observations.hpp"
#include "link/services.hpp"

// What launcher and agent say to each other. docs/architecture.md gives the order.
namespace platoon::link {

// The agent's first line is kGreeting followed by kVersion. Any change to this file raises it.
inline constexpr std::string_view kGreeting = "platoon-agent link ";
inline constexpr std::string_view kVersion = "3";

using StreamId = std::uint32_t;

// --- Either way

struct Heartbeat {};

// --- The workers' output

// A sender never has more bytes under way than the receiver has granted.
struct StreamData {
  StreamId stream = 0;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

struct StreamCredit {
  StreamId stream = 0;
  std::uint32_t bytes = 0;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

struct StreamEnd {
  StreamId stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

// --- From the launcher

// What a worker runs: `experiment` if that is set, else `program`.
struct Command {
  std::string experiment;
  std::string python;
  std::string program;
  std::vector<std::string> arguments;
  static auto fields(auto& self) {
    return std::tie(self.experiment, self.python, self.program, self.arguments);
  }
};

// Asks the host to check all that can be checked without starting a worker.
struct Prepare {
  std::string job_id;
  std::string folder;
  Command command;
  Environment environment;  // complete: nothing of the agent's own is added
  bool list_gpus = false;
  std::int64_t grace_ms = 0;
  std::int64_t host_timeout_ms = 0;
  int host = 0;  // its id in the job, which an agent that replaces a lost one shares with it
  static auto fields(auto& self) {
    return std::tie(self.job_id, self.folder, self.command, self.environment, self.list_gpus,
                    self.grace_ms, self.host_timeout_ms, self.host);
  }
};

struct WorkerSpec {
  int rank = 0;
  Environment variables;
  StreamId output = 0;
  StreamId error = 0;
  std::vector<int> cpus;  // none: unbound
  bool takes_input = false;
  static auto fields(auto& self) {
    return std::tie(self.rank, self.variables, self.output, self.error, self.cpus,
                    self.takes_input);
  }
};

// Begins an attempt.
struct Start {
  std::vector<WorkerSpec> workers;  // by local rank
  Environment variables;            // for all of them, over Prepare's
  int world_size = 0;
  std::uint32_t stream_window = 0;  // the first credit of each stream
  std::string ticket;               // for workers that join; the agent does not read it
  MpiSetup mpi;
  static auto fields(auto& self) {
    return std::tie(self.workers, self.variables, self.world_size, self.stream_window, self.ticket,
                    self.mpi);
  }
};

// Ranks of other hosts that have ended.
struct RanksEnded {
  std::vector<int> ranks;
  static auto fields(auto& self) { return std::tie(self.ranks); }
};

// SIGTERM now and SIGKILL after the grace time. A `failure` also breaks the workers' collectives;
// without one they keep working, so that workers can save together.
struct Stop {
  std::string failure;
  static auto fields(auto& self) { return std::tie(self.failure); }
};

struct Kill {};

// For the workers themselves, not their descendants.
struct Signal {
  int signal = 0;
  static auto fields(auto& self) { return std::tie(self.signal); }
};

struct Inspect {};

// For the worker that takes input, once the last has been taken. No bytes end its input.
struct Input {
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.bytes); }
};

// Asks for the workers to be watched for a while.
struct Measure {
  std::int64_t window_ms = 0;
  static auto fields(auto& self) { return std::tie(self.window_ms); }
};

using ToAgent = std::variant<Heartbeat, StreamCredit, Prepare, Start, RanksEnded, Stop, Kill,
                             ServiceRequest, Signal, Inspect, Fenced, Input, Measure>;

// --- From the agent

struct Hello {
  std::string host_name;
  Environment login_environment;
  std::vector<Interface> interfaces;
  static auto fields(auto& self) {
    return std::tie(self.host_name, self.login_environment, self.interfaces);
  }
};

struct Prepared {
  std::vector<std::string> missing;  // what the host lacks, each with what to do about it
  Inventory gpus;
  int cores = 0;
  MpiUse mpi_use;
  static auto fields(auto& self) {
    return std::tie(self.missing, self.gpus, self.cores, self.mpi_use);
  }
};

struct WorkerStarted {
  int rank = 0;
  int pid = 0;
  static auto fields(auto& self) { return std::tie(self.rank, self.pid); }
};

// Can overtake the worker's last output.
struct WorkerEnded {
  int rank = 0;
  ExitStatus status;
  Circumstances circumstances;
  RecordedError recorded;
  static auto fields(auto& self) {
    return std::tie(self.rank, self.status, self.circumstances, self.recorded);
  }
};

// Comes before a heartbeat, for the ranks whose count of collectives has changed.
struct Progress {
  std::map<int, std::uint64_t> operations;
  static auto fields(auto& self) { return std::tie(self.operations); }
};

// Answers Inspect. Each worker comes before its descendants.
struct Inspection {
  std::vector<ProcessState> processes;
  static auto fields(auto& self) { return std::tie(self.processes); }
};

// Not sent once the worker has closed its input.
struct InputTaken {};

// Answers Measure, for the workers that still run.
struct Measured {
  std::map<int, WorkerUse> workers;    // by rank
  std::map<std::string, GpuUse> gpus;  // by bus
  static auto fields(auto& self) { return std::tie(self.workers, self.gpus); }
};

// The attempt is over on this host: its output is sent, and its processes are gone except these.
struct Cleared {
  std::vector<int> unkillable_pids;
  static auto fields(auto& self) { return std::tie(self.unkillable_pids); }
};

// The host cannot go on. The agent stops its workers by itself.
struct Fault {
  std::string message;
  static auto fields(auto& self) { return std::tie(self.message); }
};

using ToLauncher = std::variant<Heartbeat, StreamData, StreamEnd, Hello, Prepared, WorkerStarted,
                                WorkerEnded, Cleared, Fault, ServiceReply, Progress, Inspection,
                                MpiReport, InputTaken, Measured>;

std::string encode(const ToAgent& message);
std::string encode(const ToLauncher& message);
// These throw wire::Malformed.
ToAgent decode_to_agent(std::string_view frame);
ToLauncher decode_to_launcher(std::string_view frame);

// How often each side shows that it is alive.
inline std::int64_t heartbeat_interval_ms(std::int64_t host_timeout_ms) {
  return std::clamp<std::int64_t>(host_timeout_ms / 4, 10, 1000);
}

}  // namespace platoon::link
