#pragma once

// The measuring loop of `platoon bench`. It works through the Library interface, so that the
// programs in bench/ can time MPI and NCCL in the same way.

#include <memory>

#include "bench/memory.hpp"
#include "bench/options.hpp"
#include "bench/workload.hpp"

namespace platoon::bench {

// The library under measurement: Platoon, or one that it is compared with.
class Library {
 public:
  virtual ~Library() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;
  virtual std::unique_ptr<Memory> open_memory(const Options& options) = 0;
  // Makes the workload's call. Reductions are sums.
  virtual void call(const Workload& workload, int root) = 0;
  // Returns the largest of all ranks' values. It also serves as a barrier.
  virtual double largest(double value) = 0;
};

// Parses the options, runs the benchmark, and returns the exit code. Every rank calls this after
// joining its job, and rank 0 prints the results.
int run_benchmark(Library& library, int argc, char** argv);

}  // namespace platoon::bench
