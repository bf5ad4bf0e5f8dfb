#pragma once

// What an agent sees of its host and its processes, for failure reports and `platoon ps`.

#include <cstdint>
#include <string>
#include <tuple>

namespace platoon::link {

// The state of the host when a worker ended.
struct ExitContext {
  int signal_sent = 0;         // the agent's last signal to stop it, as SIGTERM
  bool out_of_memory = false;  // the OOM killer has just killed a process of this host
  std::uint64_t shm_used = 0;  // of /dev/shm, in bytes
  std::uint64_t shm_size = 0;
  static auto fields(auto& self) {
    return std::tie(self.signal_sent, self.out_of_memory, self.shm_used, self.shm_size);
  }
};

// What a worker wrote to TORCHELASTIC_ERROR_FILE.
struct RecordedError {
  std::string json;
  std::int64_t age_ms = 0;  // the file's age when the worker ended
  static auto fields(auto& self) { return std::tie(self.json, self.age_ms); }
};

// A worker, or one of its descendants.
struct ProcessState {
  int rank = 0;
  int pid = 0;
  std::string name;
  char state = '?';      // the kernel's letter: R, S, D, T...
  std::string waits_in;  // the kernel function, from /proc/PID/wchan; may be empty
  int parent = 0;
  static auto fields(auto& self) {
    return std::tie(self.rank, self.pid, self.name, self.state, self.waits_in, self.parent);
  }
};

// What a worker and its descendants did while they were watched.
struct WorkerUse {
  char state = '?';     // the kernel's letter for the worker itself
  int cpu_percent = 0;  // of one core
  std::uint64_t resident_bytes = 0;
  std::uint64_t collectives = 0;  // entered so far
  std::string operation;          // the collective that took most of its time, if any
  int operation_percent = 0;      // of the time, in any collective
  static auto fields(auto& self) {
    return std::tie(self.state, self.cpu_percent, self.resident_bytes, self.collectives,
                    self.operation, self.operation_percent);
  }
};

// The load on a whole GPU, whoever causes it. -1: the driver does not tell.
struct GpuUse {
  int busy_percent = -1;
  std::int64_t used_mib = -1;
  static auto fields(auto& self) { return std::tie(self.busy_percent, self.used_mib); }
};

}  // namespace platoon::link
