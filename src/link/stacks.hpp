#pragma once

// The stacks of a host's workers, and the requests by which the launcher gets them. No value of a
// variable is ever part of them.

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace platoon::link {

struct Frame {
  std::string function;  // empty if a library does not name it
  std::string file;      // the source if `line` is known, else the program or library
  int line = 0;
  bool is_native = false;
  bool is_own = false;  // the user's code, and not a library's

  bool operator==(const Frame&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.function, self.file, self.line, self.is_native, self.is_own);
  }
};

// Innermost first. Of Python's native frames it has those within the innermost Python frame.
using Frames = std::vector<Frame>;

struct ThreadStack {
  std::string name;
  bool is_running = false;
  Frames frames;
  bool holds_gil = false;
  static auto fields(auto& self) {
    return std::tie(self.name, self.is_running, self.frames, self.holds_gil);
  }
};

// The kind of call in which a thread sleeps. A futex wakes it only for a reason, a timer may be a
// loop's that polls, and any other is likely a wait for data.
enum class Sleep : std::uint8_t { none, futex, timer, other };

// Counters that tell whether a process has done anything between two readings.
struct Activity {
  std::uint64_t io_bytes = 0;       // of the whole process
  std::uint64_t main_io_bytes = 0;  // this and the rest are its main thread's
  std::uint64_t wakeups = 0;
  Sleep sleep = Sleep::none;
  static auto fields(auto& self) {
    return std::tie(self.io_bytes, self.main_io_bytes, self.wakeups, self.sleep);
  }
};

struct ProcessStacks {
  int pid = 0;
  std::string name;
  char state = '?';  // like the next, as in ProcessState
  std::string waits_in;
  std::string problem;               // why its stacks are missing, and what to do
  std::vector<ThreadStack> threads;  // the main thread first
  Activity activity;
  static auto fields(auto& self) {
    return std::tie(self.pid, self.name, self.state, self.waits_in, self.problem, self.threads,
                    self.activity);
  }
};

// A worker and its descendants, parents first.
using WorkerStacks = std::vector<ProcessStacks>;

// How many collectives a process has begun in one group, by NCCL's RAS or PyTorch's flight
// recorder.
struct CollectiveCount {
  std::string group;
  std::string address;  // of its host, if that may be another than the one that tells
  int pid = 0;          // 0: some process that is not named
  std::uint64_t count = 0;

  bool operator==(const CollectiveCount&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.group, self.address, self.pid, self.count);
  }
};

struct StacksRead {
  // Every worker's stacks at one moment, by rank.
  struct Round {
    std::map<int, WorkerStacks> workers;
    std::vector<CollectiveCount> counts;
    static auto fields(auto& self) { return std::tie(self.workers, self.counts); }
  };

  std::vector<Round> rounds;
  std::int64_t cpu_ms = 0;     // what the reading has cost the host
  bool lacks_readers = false;  // nothing was read; StoreReader must come first
  static auto fields(auto& self) { return std::tie(self.rounds, self.cpu_ms, self.lacks_readers); }
};

struct ReadStacks {
  using Reply = StacksRead;
  enum class Depth : std::uint8_t {
    scripts,  // only the threads and children that can tell what a script is doing
    all,
    all_native,  // also the threads of a Python program that run no Python
  };

  // Some versions of NCCL can crash if RAS is asked while they work, so it is asked only where that
  // is worth the risk, and never while a rank is making a communicator.
  enum class Ras : std::uint8_t {
    never,
    if_needed,  // if all workers wait for their GPUs, and NCCL is recent
    always,     // the job seems hung anyway
  };

  Depth depth = Depth::scripts;
  std::vector<int> ranks;  // empty: all
  int rounds = 1;          // at most; they are spread over the window
  std::int64_t window_ms = 0;
  std::int64_t timeout_ms = 0;  // what is not read by then is left out
  bool with_flight_recorder = false;
  Ras ras = Ras::never;
  static auto fields(auto& self) {
    return std::tie(self.depth, self.ranks, self.rounds, self.window_ms, self.timeout_ms,
                    self.with_flight_recorder, self.ras);
  }
};

// The programs that read stacks, in the order in which a host gets them. The first is optional.
inline constexpr const char* kPythonReader = "py-spy";
inline constexpr const char* kStackReader = "platoon-stacks";

struct ReaderStored {};

// A piece of one of those programs.
struct StoreReader {
  using Reply = ReaderStored;
  bool is_python_reader = false;
  std::uint64_t offset = 0;
  std::string bytes;
  bool is_last = false;
  static auto fields(auto& self) {
    return std::tie(self.is_python_reader, self.offset, self.bytes, self.is_last);
  }
};

// Whether a Python file is the user's own, and not installed or generated.
bool is_users_python(const std::string& file);
// The file of a preloaded worker's outermost frame, which is the fork server's.
inline constexpr const char* kForkServerFile = "<preload server>";
bool has_own_frame(const Frames& frames);

// Whether a Python thread is waiting for a child process or another thread to work for it, as it
// does for a data loader's next batch.
bool awaits_helper(const Frames& frames);

// Whether a thread is in PyTorch's backward pass, which on a GPU runs in a thread of autograd's.
bool is_in_backward(const Frames& frames);
inline constexpr std::string_view kAutogradThread = "pt_autograd";

bool is_in_gpu_driver(const Frame& frame);

}  // namespace platoon::link
