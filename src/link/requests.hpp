#pragma once

// The requests that the launcher can make of an agent. Each names the type of its reply. A new one
// is added to `Request` at the end of this file, and its reply to `Reply`. The launcher asks
// through HostSet::ask, and a `serve` method of agent::Services answers, or of Agent if the
// request concerns the workers. A change here raises kVersion in link/messages.hpp.

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/cores.hpp"
#include "base/environment.hpp"
#include "base/problem.hpp"
#include "base/process_limits.hpp"
#include "link/file_state.hpp"
#include "link/health.hpp"
#include "link/inventory.hpp"
#include "link/mpi.hpp"
#include "link/observations.hpp"
#include "link/snapshot.hpp"
#include "link/stacks.hpp"

namespace platoon::link {

// --- Before a job starts

// What a worker runs: `experiment` if that is set, else `program`.
struct WorkerCommand {
  std::string experiment;
  std::string python;
  std::string program;
  std::vector<std::string> arguments;
  static auto fields(auto& self) {
    return std::tie(self.experiment, self.python, self.program, self.arguments);
  }
};

// The limits of the shell that started the launcher. Empty for an agent that has inherited them.
struct ShellLimits {
  ProcessLimits limits;
  std::vector<int> chosen;  // the RLIMIT_ numbers of those that were changed after the login
  static auto fields(auto& self) { return std::tie(self.limits, self.chosen); }
};

// The script that `command` gives to Python; empty if there is none, or if its path is absolute,
// since `python` may be a wrapper that enters a container with other files.
std::string python_script_of(const WorkerCommand& command);

// The digest of each file of a job's code, by its path in the workers' folder or its absolute one.
using CodeDigests = std::map<std::string, std::uint64_t>;

struct Prepared {
  std::vector<Problem> problems;  // with the folder or the program
  Inventory gpus;
  CoreCount cores;
  MpiUse mpi_use;
  Environment file_settings;  // from the communication libraries' configuration files
  std::vector<Problem> limit_warnings;
  std::int64_t open_file_limit = 0;  // the agent's
  CodeDigests code;
  std::string folder;  // in which the workers start
  static auto fields(auto& self) {
    return std::tie(self.problems, self.gpus, self.cores, self.mpi_use, self.file_settings,
                    self.limit_warnings, self.open_file_limit, self.code, self.folder);
  }
};

// Tells the agent of its job, and has it check all that can be checked without starting a worker.
struct Prepare {
  using Reply = Prepared;
  std::string job_id;
  std::string folder;
  WorkerCommand command;
  Environment environment;  // complete: nothing of the agent's own is added
  bool list_gpus = false;
  std::int64_t grace_ms = 0;
  std::int64_t host_timeout_ms = 0;
  int host = 0;  // the host's id in the job, which a replacement agent keeps
  ShellLimits shell;
  bool digest_code = false;
  bool detect_mpi = false;  // which opens each file that an argument names
  static auto fields(auto& self) {
    return std::tie(self.job_id, self.folder, self.command, self.environment, self.list_gpus,
                    self.grace_ms, self.host_timeout_ms, self.host, self.shell, self.digest_code,
                    self.detect_mpi);
  }
};

struct ContainerOpened {
  std::string runtime;
  Environment environment;  // as the image and the runtime have set it
  static auto fields(auto& self) { return std::tie(self.runtime, self.environment); }
};

// Comes before Prepare. From then on the job's workers run in this container.
struct OpenContainer {
  using Reply = ContainerOpened;
  std::string image;
  std::vector<std::string> arguments;  // for the runtime
  std::string job_id;
  std::vector<std::string> folders;  // to share with it, if they exist; the workers' is the first
  Environment environment;           // for the runtime
  bool wants_gpus = false;
  static auto fields(auto& self) {
    return std::tie(self.image, self.arguments, self.job_id, self.folders, self.environment,
                    self.wants_gpus);
  }
};

// --- Sharing GPUs

struct GpusListed {
  Inventory inventory;
  std::map<std::string, GpuUse> loads;  // by bus
  std::vector<Exclusion> exclusions;
  static auto fields(auto& self) { return std::tie(self.inventory, self.loads, self.exclusions); }
};

// Lists the GPUs for a launcher that has no job on the host.
struct ListGpus {
  using Reply = GpusListed;
  Environment environment;      // for the vendors' tools
  std::int64_t timeout_ms = 0;  // for each of them
  bool with_loads = false;
  static auto fields(auto& self) {
    return std::tie(self.environment, self.timeout_ms, self.with_loads);
  }
};

struct Subscribed {
  CoreCount cores;
  static auto fields(auto& self) { return std::tie(self.cores); }
};

// Makes the agent a queue's, which keeps to this timeout. It reports ClaimsChanged before it
// replies, and from then on.
struct Subscribe {
  using Reply = Subscribed;
  std::int64_t host_timeout_ms = 0;
  static auto fields(auto& self) { return std::tie(self.host_timeout_ms); }
};

struct GpusClaimed {
  bool is_granted = false;
  Claims claims;  // all of the host's, afterwards
  static auto fields(auto& self) { return std::tie(self.is_granted, self.claims); }
};

// Claims all of the holder's GPUs or none, until ReleaseGpus or the agent's end.
struct ClaimGpus {
  using Reply = GpusClaimed;
  Holder holder;
  bool must_be_free = false;  // of other jobs' claims; the launcher judges other uses
  static auto fields(auto& self) { return std::tie(self.holder, self.must_be_free); }
};

struct AgentEnded {};

// The fork server of --preload that jobs share: a sweep's runs, or launches with --linger.
struct SharedServer {
  std::string key;             // empty: the job shares none
  std::int64_t linger_ms = 0;  // 0 for a sweep's
  static auto fields(auto& self) { return std::tie(self.key, self.linger_ms); }
};

// Starts another keeper and agent, whose link is this tunnel. When they have ended, the reply is a
// Problem that says how.
struct RunAgent {
  using Reply = AgentEnded;
  std::uint32_t tunnel = 0;
  SharedServer server;
  static auto fields(auto& self) { return std::tie(self.tunnel, self.server); }
};

// --- For a restart

struct OutputTails {
  struct Tail {
    std::uint64_t length = 0;  // of the whole stream
    std::string text;
    static auto fields(auto& self) { return std::tie(self.length, self.text); }
  };

  std::map<std::uint32_t, Tail> streams;
  std::vector<int> unkillable_pids;  // as in the Cleared that is still to come
  static auto fields(auto& self) { return std::tie(self.streams, self.unkillable_pids); }
};

// Follows Stop. It is answered only if the attempt's processes have gone and a slow link holds up
// their output. The rest of that then needs no credit, and the agent is ready for the next Start.
struct AwaitTails {
  using Reply = OutputTails;
};

// --- For `platoon ps`, `stop` and `stacks` from another host

struct JobJoined {
  bool is_there = false;  // whether a process of the agent's user listens
  static auto fields(auto& self) { return std::tie(self.is_there); }
};

// Joins this tunnel to a job's status socket, whose name is STEM + UID + "-" + ID.
struct JoinJob {
  using Reply = JobJoined;
  std::uint32_t tunnel = 0;
  std::string socket_stem;
  std::string job_id;
  static auto fields(auto& self) { return std::tie(self.tunnel, self.socket_stem, self.job_id); }
};

// --- For --sync

struct FilesDescribed {
  std::vector<FileState> files;  // for the first paths: at least one, and as many as time allowed
  static auto fields(auto& self) { return std::tie(self.files); }
};

struct DescribeFiles {
  using Reply = FilesDescribed;
  std::string folder;
  std::vector<std::string> paths;  // relative to `folder`
  bool with_digests = false;
  static auto fields(auto& self) { return std::tie(self.folder, self.paths, self.with_digests); }
};

struct SyncTarget {
  std::string folder;
  Environment environment;  // the workers', for a host whose login finds no rsync
  static auto fields(auto& self) { return std::tie(self.folder, self.environment); }
};

struct RsyncEnded {};

// Makes the folder, and runs rsync's receiving end there, on the tunnel kRsyncTunnel.
struct RunRsync {
  using Reply = RsyncEnded;
  SyncTarget target;
  std::vector<std::string> arguments;
  static auto fields(auto& self) { return std::tie(self.target, self.arguments); }
};

struct SyncChecked {};

// Changes nothing, and fails where RunRsync would for lack of rsync or of a folder.
struct CheckSync {
  using Reply = SyncChecked;
  SyncTarget target;
  bool writes = false;  // whether there are files to copy
  static auto fields(auto& self) { return std::tie(self.target, self.writes); }
};

// --- Finding the network

struct PortClaimed {
  int port = 0;
  std::string token;    // sent to each probe, to prove that it has reached this host
  int tunnel_port = 0;  // on 127.0.0.1; connections to it go through the link
  static auto fields(auto& self) { return std::tie(self.port, self.token, self.tunnel_port); }
};

// Claims a port for a worker to listen on, and releases the port that the last ClaimPort claimed.
struct ClaimPort {
  using Reply = PortClaimed;
  int low = 0;  // both 0: Platoon's own range
  int high = 0;
  bool listens = false;  // answer probes there until EndProbing, and offer a tunnel
  static auto fields(auto& self) { return std::tie(self.low, self.high, self.listens); }
};

struct WorkerPortsClaimed {
  std::vector<int> ports;
  static auto fields(auto& self) { return std::tie(self.ports); }
};

// Claims a port for each worker, and releases those that the last such request claimed.
struct ClaimWorkerPorts {
  using Reply = WorkerPortsClaimed;
  int low = 0;  // as in ClaimPort
  int high = 0;
  int count = 0;
  static auto fields(auto& self) { return std::tie(self.low, self.high, self.count); }
};

struct Probed {
  std::string fault;  // empty if the token came
  static auto fields(auto& self) { return std::tie(self.fault); }
};

// Connects to another host's claimed port. It gets no reply if EndProbing or ClaimPort comes first.
struct Probe {
  using Reply = Probed;
  std::string address;
  int port = 0;
  std::string token;
  static auto fields(auto& self) { return std::tie(self.address, self.port, self.token); }
};

// --- While workers run. At other times the replies are empty.

struct Inspection {
  std::vector<ProcessState> processes;  // each worker comes before its descendants
  static auto fields(auto& self) { return std::tie(self.processes); }
};

struct Inspect {
  using Reply = Inspection;
};

struct Measured {
  std::map<int, WorkerUse> workers;    // by rank, for those that still run
  std::map<std::string, GpuUse> gpus;  // by bus
  std::map<int, std::int64_t> cpu_ms;  // of each of `workers`, since its start
  static auto fields(auto& self) { return std::tie(self.workers, self.gpus, self.cpu_ms); }
};

// Watches the workers for a while. It gets no reply if another Measure comes first.
struct Measure {
  using Reply = Measured;
  std::int64_t window_ms = 0;
  static auto fields(auto& self) { return std::tie(self.window_ms); }
};

// --- After a host's connection or agent was lost

struct AgentFound {};

// Finds the agent that got a KeepLink with these, and checks that it answers.
struct FindAgent {
  using Reply = AgentFound;
  std::string name;
  std::string secret;
  static auto fields(auto& self) { return std::tie(self.name, self.secret); }
};

struct LeftoversKilled {};

// Kills the job's processes on this host, unless the agent that started them still runs.
struct KillLeftovers {
  using Reply = LeftoversKilled;
  std::string job_id;
  int host = 0;
  static auto fields(auto& self) { return std::tie(self.job_id, self.host); }
};

// Has the job's agents on this host stop their workers and leave, rather than wait for a launcher
// that has died.
struct DismissAgents {
  using Reply = LeftoversKilled;
  std::string job_id;
  static auto fields(auto& self) { return std::tie(self.job_id); }
};

// --- For platoon doctor

struct ClockRead {
  std::int64_t unix_ms = 0;
  static auto fields(auto& self) { return std::tie(self.unix_ms); }
};

struct ReadClock {
  using Reply = ClockRead;
};

// A number is -1 where it is unknown or unlimited, and a version is empty where there is none.
struct Examined {
  std::string python_fault;
  std::string python_version;
  std::string torch_version;
  std::string nccl_version;
  std::string driver_version;
  std::int64_t shm_free = -1;  // in bytes, as are the next two
  std::int64_t disk_free = -1;
  std::int64_t locked_memory = -1;
  std::int64_t open_files = -1;
  std::int64_t processes = -1;
  bool has_rdma = false;
  static auto fields(auto& self) {
    return std::tie(self.python_fault, self.python_version, self.torch_version, self.nccl_version,
                    self.driver_version, self.shm_free, self.disk_free, self.locked_memory,
                    self.open_files, self.processes, self.has_rdma);
  }
};

// Reads the host's versions, limits and free space.
struct Examine {
  using Reply = Examined;
  std::string folder;
  std::string python;
  Environment environment;
  std::int64_t timeout_ms = 0;
  static auto fields(auto& self) {
    return std::tie(self.folder, self.python, self.environment, self.timeout_ms);
  }
};

// --- The messages that carry requests and replies

using RequestId = std::uint64_t;

struct Request {
  using Body = std::variant<Prepare, FindAgent, RunRsync, ClaimPort, ClaimWorkerPorts, Probe,
                            Inspect, Measure, ReadClock, Examine, KillLeftovers, DescribeFiles,
                            CheckSync, ListGpus, ClaimGpus, RunAgent, Subscribe, OpenCopy,
                            StoreSnapshotPiece, CloseCopy, ReadStacks, StoreReader, CheckGpus,
                            RunHealthCheck, JoinJob, AwaitTails, DismissAgents, OpenContainer>;
  RequestId id = 0;
  Body body;
  static auto fields(auto& self) { return std::tie(self.id, self.body); }
};

// Replies can come in any order. Any request may be answered with a Problem.
struct Reply {
  using Body =
      std::variant<Problem, Prepared, AgentFound, RsyncEnded, PortClaimed, WorkerPortsClaimed,
                   Probed, Inspection, Measured, ClockRead, Examined, LeftoversKilled,
                   FilesDescribed, SyncChecked, GpusListed, GpusClaimed, AgentEnded, Subscribed,
                   CopyOpened, PieceStored, CopyClosed, StacksRead, ReaderStored, GpusChecked,
                   HealthCheckEnded, JobJoined, OutputTails, ContainerOpened>;
  RequestId id = 0;
  Body body;
  static auto fields(auto& self) { return std::tie(self.id, self.body); }
};

}  // namespace platoon::link
