#pragma once

// Reads from a worker's stacks where it is: waiting for other ranks, or somewhere else.

#include <cstdint>
#include <string>

#include "link/stacks.hpp"

namespace platoon::launcher {

struct Position {
  enum class Kind : std::uint8_t {
    unknown,
    away,  // from the collectives, whether it works or is stuck
    in_collective,
    on_gpu,  // the CPU runs ahead of NCCL, and waits where it next needs a result
  };
  // A thread, by its indexes in the worker's stacks.
  struct ThreadIndex {
    std::size_t process = 0;
    std::size_t thread = 0;
    bool operator==(const ThreadIndex&) const = default;
  };

  Kind kind = Kind::unknown;
  std::string operation;  // what it waits in
  // Innermost first: the user's own frames, or one other if there are none. They are a helper's,
  // such as a loader's, if the script waits for one.
  link::Frames frames;
  std::string condition;  // what else there is to say, as "stopped by a signal"; why it is unknown
  ThreadIndex script;
  ThreadIndex focus;  // the thread of `frames`

  // The rest are for comparing one reading with the next.
  std::uint64_t signature = 0;
  bool computes = false;     // some thread runs, and not in Python
  bool runs_python = false;  // the thread of `frames` does
  link::Activity activity;

  bool waits() const { return kind == Kind::in_collective || kind == Kind::on_gpu; }
  // "all_reduce (train.py:141)" or "__getitem__ (data.py:88)". Empty if it is unknown.
  std::string place() const;
};

Position position_of(const link::WorkerStacks& worker);

// `frames` less those within a call of MPI or another library in which a rank waits. A rank that
// spins there is somewhere else at each look.
link::Frames without_wait_internals(link::Frames frames);

// "stopped by a signal", or empty if the process just runs or sleeps.
std::string condition_of(const link::ProcessStacks& process);

// "main (train.py:141)", "forward (torch/nn/modules/linear.py:114)" or "poll (libc.so.6)".
std::string describe_frame(const link::Frame& frame);

// The frames of the last traceback in a program's output.
link::Frames frames_in_traceback(std::string_view output);

}  // namespace platoon::launcher
