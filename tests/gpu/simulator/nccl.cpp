// The simulated libnccl.so.2. It implements the functions that Platoon looks up, and enforces the
// rules of NCCL's manual.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "collectives/nccl/library.hpp"
#include "gpu/simulator/driver.hpp"
#include "gpu/simulator/nccl_work.hpp"
#include "gpu/simulator/settings.hpp"

using namespace simulator;

// Platoon declares NCCL's interface for itself. These assertions check it against the real header.
namespace own = platoon::collectives::nccl;
static_assert(sizeof(own::UniqueId) == sizeof(ncclUniqueId));
static_assert(offsetof(own::Config, magic) == offsetof(ncclConfig_t, magic) &&
              offsetof(own::Config, version) == offsetof(ncclConfig_t, version) &&
              offsetof(own::Config, blocking) == offsetof(ncclConfig_t, blocking));
#define SAME(ours, theirs) static_assert(static_cast<int>(own::ours) == (theirs))
SAME(Result::in_progress, ncclInProgress);
SAME(Type::int8, ncclInt8);
SAME(Type::uint8, ncclUint8);
SAME(Type::int32, ncclInt32);
SAME(Type::uint32, ncclUint32);
SAME(Type::int64, ncclInt64);
SAME(Type::uint64, ncclUint64);
SAME(Type::float16, ncclFloat16);
SAME(Type::float32, ncclFloat32);
SAME(Type::float64, ncclFloat64);
SAME(Type::bfloat16, ncclBfloat16);
SAME(Operator::sum, ncclSum);
SAME(Operator::product, ncclProd);
SAME(Operator::max, ncclMax);
SAME(Operator::min, ncclMin);
SAME(Operator::average, ncclAvg);

struct ncclComm {
  std::shared_ptr<NcclMember> member;
  std::string gpu;
  bool blocking = true;
  bool connected = false;
  ncclResult_t state = ncclInProgress;
  // In non-blocking mode a group reaches its stream only after some polls.
  Work held;
  CUstream stream = nullptr;
  unsigned polls_left = 0;
  std::set<std::string> peers;
  // The connections that calls have asked for, and the files that the peers have yet to write to
  // complete them.
  std::set<std::string> connections;
  std::vector<std::string> awaited_files;
  std::atomic<int> threads_inside = 0;
};

namespace {

struct OpenGroup {
  int depth = 0;
  ncclComm_t comm = nullptr;
  CUstream stream = nullptr;
  std::vector<NcclCall> calls;
};

thread_local OpenGroup group;
thread_local ncclComm_t last_in_background = nullptr;
const char* last_error = "";

// Marks this thread as inside a communicator, and checks that no other thread is.
class CommunicatorGuard {
 public:
  explicit CommunicatorGuard(ncclComm_t comm) : comm_(comm) {
    require(comm->threads_inside++ == 0, "two threads inside one NCCL communicator");
    const std::lock_guard lock(big_lock());
    require(!comm->member->aborted, "an NCCL communicator used after its abort");
  }
  CommunicatorGuard(const CommunicatorGuard&) = delete;
  ~CommunicatorGuard() { --comm_->threads_inside; }

 private:
  ncclComm_t comm_;
};

int version() { return has_quirk("old-nccl") ? 21801 : NCCL_VERSION_CODE; }

std::string rank_file_of(const NcclMember& member, int rank) {
  return shared_path(member.id + ".rank" + std::to_string(rank));
}

ncclResult_t try_to_connect(ncclComm& comm) {
  std::set<std::string> places;
  for (int rank = 0; rank < comm.member->size; ++rank) {
    const std::optional<std::string> place = peek(rank_file_of(*comm.member, rank));
    if (!place) return ncclInProgress;
    require(std::stoi(*place) == version(), "ranks with different versions of NCCL");
    places.insert(place->substr(0, place->rfind(' ')));
    comm.peers.insert(place->substr(place->rfind(' ') + 1));
  }
  comm.connected = std::ssize(places) == comm.member->size;
  if (!comm.connected) last_error = "Duplicate GPU detected";
  return comm.connected ? ncclSuccess : ncclInvalidUsage;
}

// NCCL learns of a peer's end from its sockets, and these close before the process can be reaped.
bool has_lost_a_peer(const ncclComm& comm) {
  return std::ranges::any_of(comm.peers, [](const std::string& pid) {
    return ::access(("/proc/" + pid + "/fd/0").c_str(), F_OK) != 0;
  });
}

// NCCL connects two ranks when they first need it, on the CPU, and each waits for the other.
void ask_for_connections(ncclComm& comm, const std::vector<NcclCall>& calls) {
  const auto ask = [&](const std::string& name, const std::vector<int>& ranks) {
    if (!comm.connections.insert(name).second) return;
    const std::string prefix = shared_path(comm.member->id + "." + name + ".");
    post(prefix + std::to_string(comm.member->rank), "");
    for (const int rank : ranks) comm.awaited_files.push_back(prefix + std::to_string(rank));
  };
  std::vector<int> everyone(comm.member->size);
  std::iota(everyone.begin(), everyone.end(), 0);
  for (const NcclCall& call : calls) {
    const std::string self = std::to_string(comm.member->rank);
    const std::string peer = std::to_string(call.root);
    if (call.kind == NcclCall::send) {
      ask((self + "to").append(peer), {call.root});
    } else if (call.kind == NcclCall::receive) {
      ask((peer + "to").append(self), {call.root});
    } else {
      ask("kind" + std::to_string(call.kind), everyone);
    }
  }
}

ncclResult_t poll(ncclComm& comm) {
  const std::lock_guard lock(big_lock());
  if (comm.member->aborted) return ncclInternalError;
  std::erase_if(comm.awaited_files, [](const std::string& path) { return peek(path).has_value(); });
  // Only an abort ends the wait for a connection.
  if (!comm.awaited_files.empty()) return ncclInProgress;
  if (comm.member->unfinished > 0 && has_lost_a_peer(comm)) comm.state = ncclRemoteError;
  if (comm.state != ncclInProgress) return comm.state;
  if (!comm.connected) return comm.state = try_to_connect(comm);
  if (is_full(comm.stream) || comm.polls_left-- > 0) return ncclInProgress;
  try {
    enqueue(comm.stream, std::exchange(comm.held, nullptr));
    return comm.state = ncclSuccess;
  } catch (const CudaFailure&) {
    return comm.state = ncclUnhandledCudaError;
  }
}

// Finishes a call: waits for it in blocking mode, and otherwise returns ncclInProgress. The caller
// must hold a CommunicatorGuard.
ncclResult_t conclude(ncclComm_t comm) {
  if (comm->blocking) {
    ncclResult_t state = ncclInProgress;
    while ((state = poll(*comm)) == ncclInProgress)
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    return state;
  }
  // NCCL's issue 1605: a thread's state of the last non-blocking call is reset only by the next
  // call on that same communicator.
  require(version() >= 22602 || last_in_background == nullptr || last_in_background == comm,
          "a second non-blocking communicator, which crashes this version of NCCL");
  last_in_background = comm;
  return ncclInProgress;
}

ncclResult_t add(ncclComm_t comm, CUstream stream, const NcclCall& call) {
  ncclGroupStart();
  require(group.calls.empty() || (group.comm == comm && group.stream == stream),
          "groups over several communicators or streams are not simulated");
  group.comm = comm;
  group.stream = stream;
  group.calls.push_back(call);
  return ncclGroupEnd();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* code) {
  *code = version();
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t) { return "a simulated error"; }

const char* ncclGetLastError(ncclComm_t) { return last_error; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<int> made = 0;
  *id = {};
  ("nccl" + std::to_string(::getpid()) + "-" + std::to_string(made++)).copy(id->internal, 100);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  require(config->magic == 0xcafebeef && config->size > offsetof(ncclConfig_t, blocking),
          "a malformed NCCL configuration");
  require(group.depth == 0, "a communicator made inside a group");
  const std::string mode = variable("NCCL_COMM_BLOCKING", config->blocking != 0 ? "1" : "0");
  *comm = new ncclComm{std::make_shared<NcclMember>(NcclMember{id.internal, rank, size}),
                       current_gpu(), mode == "1"};
  if (has_quirk("no-nccl-network")) return ncclSystemError;
  const CommunicatorGuard guard(*comm);
  const std::string rank_file = rank_file_of(*(*comm)->member, rank);
  require(!peek(rank_file), "a unique id or a rank that is used twice");
  post(rank_file, std::to_string(version()) + " " + variable("NCCL_HOSTID") + current_card() + " " +
                      std::to_string(::getpid()));
  return conclude(*comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const CommunicatorGuard guard(comm);
  *state = poll(*comm);
  return ncclSuccess;
}

// An abort waits for the communicator's kernels, which may be behind other work. The object is
// kept, to catch later uses. NCCL allows no other thread inside during an abort; the simulator
// tolerates only one that is blocked on a dead peer.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::lock_guard lock(big_lock());
  require(current_gpu() == comm->gpu, "an NCCL call while another GPU is current");
  require(comm->threads_inside == 0 || (comm->state == ncclInProgress && has_lost_a_peer(*comm)),
          "an abort while another thread is at work in the communicator");
  require(!std::exchange(comm->member->aborted, true), "an NCCL communicator aborted twice");
  block_until([&] { return comm->member->unfinished == (comm->held ? 1 : 0); });
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  require(group.depth > 0, "the end of a group that was not started");
  if (--group.depth > 0 || group.calls.empty()) return ncclSuccess;
  ncclComm_t comm = group.comm;
  const std::vector<NcclCall> calls = std::exchange(group.calls, {});
  const CommunicatorGuard guard(comm);
  {
    const std::lock_guard lock(big_lock());
    require(current_gpu() == comm->gpu, "an NCCL call while another GPU is current");
    require(comm->blocking || !variable("NCCL_COMM_BLOCKING").empty(),
            "a non-blocking call, for which NCCL starts a thread");
    static std::minstd_rand random(seed());
    require(comm->state != ncclInProgress, "an NCCL call while the last is in progress");
    if (comm->state != ncclSuccess) return comm->state;
    comm->held = nccl_work(comm->member, calls);
    comm->stream = group.stream;
    comm->polls_left = comm->blocking ? 0 : random() % 4;
    ask_for_connections(*comm, calls);
    comm->state = ncclInProgress;
  }
  return conclude(comm);
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {NcclCall::all_reduce, in, out, count, type, op});
}

ncclResult_t ncclReduceScatter(const void* in, void* out, std::size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {NcclCall::reduce_scatter, in, out, count, type, op});
}

ncclResult_t ncclReduce(const void* in, void* out, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {NcclCall::reduce, in, out, count, type, op, root});
}

ncclResult_t ncclAllGather(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {NcclCall::all_gather, in, out, count, type});
}

ncclResult_t ncclBroadcast(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {NcclCall::broadcast, in, out, count, type, ncclSum, root});
}

ncclResult_t ncclSend(const void* in, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {NcclCall::send, in, nullptr, count, type, ncclSum, peer});
}

ncclResult_t ncclRecv(void* out, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(comm, stream, {NcclCall::receive, nullptr, out, count, type, ncclSum, peer});
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
