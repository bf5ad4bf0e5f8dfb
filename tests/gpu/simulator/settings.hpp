#pragma once

// The simulator's settings, which come from the environment, and its report of a broken rule.

#include <cstdint>
#include <string>
#include <string_view>

// The simulator's variables:
//
//   PLATOON_SIM_DIR     an empty folder that the job's processes share
//   PLATOON_SIM_SEED    for the order in which work runs
//   PLATOON_SIM_FAIL    cuNAME:N makes the Nth call of that function fail
//   PLATOON_SIM_RACES   if set, races are let pass: they are expected once ranks disagree
//   PLATOON_SIM_QUIRKS  ways in which real machines differ, separated by commas:
//     no-ipc           handles cannot be opened
//     blind-ipc        they open, but the mapping shows other memory
//     fatal-exporter   touching the memory of a process that has ended is a fault
//     no-register      host memory cannot be registered
//     no-memops        streams cannot write or wait for values
//     one-queue        a process's streams share a hardware queue, so nothing passes a wait
//     driver-lock      while one thread blocks in the driver, so does every other that calls it
//     held-writes      what a stream writes to host memory shows only once that stream is idle
//     slow-waits       a stream that has to wait for a value sleeps for a long time slice
//     mig              the GPUs are MIG instances of one card
//     old-driver       the driver is older than the kernels
//     old-nccl         NCCL is 2.18, with the faults of that version
//     no-nccl-network  NCCL cannot make a communicator
//     blind-waits      a stream that has to wait for a value never sees it
//     capturing        streams are being captured into a graph

namespace simulator {

std::string variable(const char* name, const char* otherwise = "");
bool has_quirk(std::string_view name);
// Returns a seed that differs from rank to rank.
std::uint64_t seed();
std::string host_name();
// A path that all processes of this attempt of the job agree on.
std::string shared_path(const std::string& name);

// Reports behaviour that is undefined on a real GPU, and aborts.
[[noreturn]] void violation(const std::string& what);
inline void require(bool holds, const char* what) {
  if (!holds) violation(what);
}

}  // namespace simulator
