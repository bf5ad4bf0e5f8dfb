#pragma once

// Between the agent and `platoon-stacks`, over a packet socket that is the reader's standard input.
// Yama lets a process read only its own descendants, and the reader is the workers' sibling. So it
// asks the agent, their ancestor, for whatever needs that right.
//
// The agent sends one packet with a file that holds the Assignment. Each later packet is a
// ToAncestor, with a descriptor. The reader writes a StacksRead to its standard output, and exits.

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "link/observations.hpp"
#include "link/stacks.hpp"

namespace platoon::link::reader_protocol {

struct Assignment {
  ReadStacks request;
  std::vector<ProcessState> processes;  // each worker comes before its descendants
  std::string python_reader;            // its path; empty if the host has none
  int ras_port = 0;                     // 0: RAS is not to be asked
  static auto fields(auto& self) {
    return std::tie(self.request, self.processes, self.python_reader, self.ras_port);
  }
};

// What an unwinder needs of a thread. A thread that could not be captured has no `stack`.
struct CapturedThread {
  int tid = 0;
  Sleep sleep = Sleep::none;  // none: it runs
  std::uint64_t pc = 0;
  std::uint64_t sp = 0;
  std::vector<std::uint64_t> registers;  // in DWARF's order; only of a thread that was paused
  std::string stack;                     // from `sp` up
  static auto fields(auto& self) {
    return std::tie(self.tid, self.sleep, self.pc, self.sp, self.registers, self.stack);
  }
};

// The descriptor is a pipe, to which the agent writes a CapturedThread for each of `tids`.
struct Capture {
  int pid = 0;
  std::vector<int> tids;
  std::vector<int> pausable;  // those of `tids` that may be paused if they run
  static auto fields(auto& self) { return std::tie(self.pid, self.tids, self.pausable); }
};

// The descriptor is a seccomp listener, which gets every process_vm_readv of one of the reader's
// threads and of its py-spy. The agent makes those calls in their place.
struct ProxyReads {};

using ToAncestor = std::variant<Capture, ProxyReads>;

}  // namespace platoon::link::reader_protocol
