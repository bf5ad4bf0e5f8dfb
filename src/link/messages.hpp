#pragma once

// What launcher and agent say to each other. docs/architecture.md gives the order, and
// link/requests.hpp has the messages that expect a reply.
//
// An agent knows no roles. It runs the user's controller as it would a worker, under the `rank`
// that follows the last worker's.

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
#include "link/mpi.hpp"
#include "link/observations.hpp"
#include "link/preload.hpp"
#include "link/requests.hpp"

namespace platoon::link {

// The agent's first line is kGreeting and kVersion. Any change to this file raises kVersion.
inline constexpr std::string_view kGreeting = "platoon-agent link ";
inline constexpr std::string_view kVersion = "8";

using StreamId = std::uint32_t;

// --- Either way

struct Heartbeat {};

inline constexpr std::uint32_t kRsyncTunnel = 0;
inline constexpr std::uint32_t kFirstFileTunnel = 1U << 31;

// Bytes of a tunnel (see link/tunnels.hpp). Other messages overtake these.
struct TunnelFrame {
  std::uint32_t tunnel = 0;
  std::string bytes;
  std::uint32_t credit = 0;  // for the other direction
  bool is_last = false;      // both directions end
  static auto fields(auto& self) {
    return std::tie(self.tunnel, self.bytes, self.credit, self.is_last);
  }
};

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

struct WorkerSpec {
  int rank = 0;
  Environment variables;
  StreamId output = 0;
  StreamId error = 0;
  std::vector<int> cpus;  // empty: not bound to any
  bool takes_input = false;
  std::vector<std::string> arguments;  // if any, they replace as many at the end of the command
  static auto fields(auto& self) {
    return std::tie(self.rank, self.variables, self.output, self.error, self.cpus, self.takes_input,
                    self.arguments);
  }
};

// Begins an attempt.
struct Start {
  std::vector<WorkerSpec> workers;  // by local rank
  Environment variables;            // for all workers; these override Prepare's
  int world_size = 0;
  std::uint32_t stream_window = 0;  // the first credit of each stream
  std::string ticket;               // for workers that join; empty if none may
  std::string tunnel_endpoint;      // likewise
  MpiSetup mpi;
  bool has_gpus = false;
  bool serves_ras = false;  // this is the host on which NCCL's RAS is asked about the whole job
  static auto fields(auto& self) {
    return std::tie(self.workers, self.variables, self.world_size, self.stream_window, self.ticket,
                    self.tunnel_endpoint, self.mpi, self.has_gpus, self.serves_ras);
  }
};

// Ranks of other hosts that have ended.
struct RanksEnded {
  std::vector<int> ranks;
  static auto fields(auto& self) { return std::tie(self.ranks); }
};

// Signals the workers now, and sends SIGKILL after the grace time. A `failure` also breaks their
// collectives; without one these keep working, so that workers can save a checkpoint together.
struct Stop {
  std::string failure;
  bool is_ctrl_c = false;
  bool awaits_kill = false;  // the grace time has no end; a second Stop can add this
  static auto fields(auto& self) {
    return std::tie(self.failure, self.is_ctrl_c, self.awaits_kill);
  }
};

struct Kill {};

// Signals the workers' scripts, not the helpers that those have started.
struct Signal {
  int signal = 0;
  static auto fields(auto& self) { return std::tie(self.signal); }
};

// A piece of --stdin, sent once InputTaken has answered the last piece. Empty: the input ends.
struct Input {
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.bytes); }
};

// Closes the port that ClaimPort listens on, and gives up all probes.
struct EndProbing {};

// Replaces the waiting jobs that the agent shows to others on its host.
struct Announce {
  std::vector<Waiter> waiters;
  static auto fields(auto& self) { return std::tie(self.waiters); }
};

struct ReleaseGpus {
  std::string job;
  static auto fields(auto& self) { return std::tie(self.job); }
};

// Makes the link resumable, as link/resumable_stream.hpp and agent/launcher_link.hpp describe.
struct KeepLink {
  std::string name;  // like the next, for FindAgent; without one, the link is only paced
  std::string secret;
  static auto fields(auto& self) { return std::tie(self.name, self.secret); }
};

// To a second agent that has found the first. The next frame from the launcher follows Resumed.
struct HandOver {
  std::uint32_t generation = 0;  // higher than that of every earlier connection
  std::uint64_t received = 0;
  static auto fields(auto& self) { return std::tie(self.generation, self.received); }
};

// Takes the place of the input's end on a link that is resumable.
struct Goodbye {};

// Begins a file session (see link/files/file_socket.hpp) on a tunnel from kFirstFileTunnel on.
struct ServeFiles {
  std::uint32_t tunnel = 0;
  static auto fields(auto& self) { return std::tie(self.tunnel); }
};

using ToAgent =
    std::variant<Heartbeat, TunnelFrame, Request, StreamCredit, Start, RanksEnded, Stop, Kill,
                 Signal, Fenced, Input, EndProbing, Announce, ReleaseGpus, PublishExclusion,
                 KeepLink, HandOver, Goodbye, Preload, ImportsLearned, ServeFiles>;

// --- From the agent

struct Hello {
  std::string host_name;
  Environment login_environment;
  std::vector<Interface> interfaces;
  std::string machine;  // the processor that the agent was built for
  static auto fields(auto& self) {
    return std::tie(self.host_name, self.login_environment, self.interfaces, self.machine);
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
  ExitContext context;
  RecordedError recorded;
  static auto fields(auto& self) {
    return std::tie(self.rank, self.status, self.context, self.recorded);
  }
};

// Comes before a heartbeat, with the count of collectives of each rank that has made progress.
struct Progress {
  std::map<int, std::uint64_t> operations;
  static auto fields(auto& self) { return std::tie(self.operations); }
};

// The last Input is in the worker's pipe. Not sent once the worker has closed its input.
struct InputTaken {};

// The attempt is over on this host: all output is sent, and only `unkillable_pids` still run.
struct Cleared {
  std::vector<int> unkillable_pids;
  static auto fields(auto& self) { return std::tie(self.unkillable_pids); }
};

// The host cannot go on. The agent stops its workers by itself.
struct Fault {
  Problem problem;
  static auto fields(auto& self) { return std::tie(self.problem); }
};

// A worker has connected to the tunnel port. The agent numbers these tunnels from 1.
struct TunnelOpened {
  std::uint32_t tunnel = 0;
  static auto fields(auto& self) { return std::tie(self.tunnel); }
};

// The agent has got a signal while it has workers. They run on, since the signal may be part of a
// stop that reaches the launcher too.
struct AgentSignalled {
  int signal = 0;
  static auto fields(auto& self) { return std::tie(self.signal); }
};

struct ClaimsChanged {
  Claims claims;
  static auto fields(auto& self) { return std::tie(self.claims); }
};

// The first agent's first frame on a connection that was handed over.
struct Resumed {
  std::uint64_t received = 0;
  static auto fields(auto& self) { return std::tie(self.received); }
};

using ToLauncher =
    std::variant<Heartbeat, TunnelFrame, Reply, StreamData, StreamEnd, Hello, WorkerStarted,
                 WorkerEnded, Cleared, Fault, Progress, MpiReport, InputTaken, TunnelOpened,
                 AgentSignalled, ClaimsChanged, Resumed, ImportsLearned, StartsCold>;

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
