#pragma once

// The messages between launcher and agent that concern MPI. A change here raises link::kVersion.

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace platoon::link {

// The MPI that a program uses, as far as its host can tell.
struct MpiUse {
  std::string framework;  // "mpich", "openmpi", "horovod", or "mpi" for either MPI; empty for none
  std::string evidence;   // "train is linked against libmpi.so.40"
  static auto fields(auto& self) { return std::tie(self.framework, self.evidence); }
};

struct MpiLayout {
  struct Host {
    std::string name;  // the host's own, made unique within the job
    int workers = 0;
    static auto fields(auto& self) { return std::tie(self.name, self.workers); }
  };

  std::string world;        // a name of this attempt that no other user can guess
  std::vector<Host> hosts;  // in rank order
  int here = 0;
  static auto fields(auto& self) { return std::tie(self.world, self.hosts, self.here); }
};

// The MPI servers that a host runs. If it is to run both and the PMIx server cannot start, it goes
// on with PMI-1, which may be all that its MPI needs.
struct MpiSetup {
  bool serves_pmi = false;
  std::string pmix_server;  // the bytes of platoon-pmix; empty: PMIx is not served
  bool watches = false;     // nothing is served, so report a process that loads an MPI
  MpiLayout layout;
  std::string ucx_interface;         // for UCX's TCP; empty: UCX chooses
  std::int64_t host_timeout_ms = 0;  // for UCX's keepalive
  static auto fields(auto& self) {
    return std::tie(self.serves_pmi, self.pmix_server, self.watches, self.layout,
                    self.ucx_interface, self.host_timeout_ms);
  }
};

// --- A fence is an allgather: each host sends its share once all its ranks have entered the fence,
// and then gets every host's share.

inline constexpr std::size_t kMaxFenceShare = std::size_t{8} << 20;

struct Fence {
  std::string key;         // tells apart fences that are open at one time
  std::vector<int> hosts;  // indices into the layout, ascending; empty: all
  std::string share;
  static auto fields(auto& self) { return std::tie(self.key, self.hosts, self.share); }
};

// The launcher's answer to a Fence, in as many pieces as the size of a frame requires. No share is
// split between pieces.
struct Fenced {
  std::string key;
  std::string shares;
  bool is_last = false;
  static auto fields(auto& self) { return std::tie(self.key, self.shares, self.is_last); }
};

// --- A rank's MPI events, which come before its WorkerEnded

struct MpiStarted {
  int rank = 0;
  static auto fields(auto& self) { return std::tie(self.rank); }
};

struct MpiFinalized {
  int rank = 0;
  static auto fields(auto& self) { return std::tie(self.rank); }
};

// The job cannot go on, whatever becomes of the rank's process.
struct MpiAborted {
  int rank = 0;
  int code = 0;
  std::string reason;  // "called MPI_Abort with code 3"
  static auto fields(auto& self) { return std::tie(self.rank, self.code, self.reason); }

  static MpiAborted by_call(int rank, int code) {
    return {rank, code, "called MPI_Abort with code " + std::to_string(code)};
  }
  static MpiAborted by_spawn(int rank) {
    return {rank, 1, "called MPI_Comm_spawn; Platoon starts all of a job's ranks itself"};
  }
};

// The rank has loaded an MPI for which the job runs no server.
struct MpiUnserved {
  int rank = 0;
  MpiUse use;
  static auto fields(auto& self) { return std::tie(self.rank, self.use); }
};

// The PMIx server could not start, and the job goes on with PMI-1 alone.
struct PmixMissing {
  std::string why;
  static auto fields(auto& self) { return std::tie(self.why); }
};

struct MpiReport {
  std::variant<Fence, MpiStarted, MpiFinalized, MpiAborted, MpiUnserved, PmixMissing> body;
  static auto fields(auto& self) { return std::tie(self.body); }
};

}  // namespace platoon::link
