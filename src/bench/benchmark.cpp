#include "bench/benchmark.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include <fmt/core.h>

namespace platoon::bench {
namespace {

using Clock = std::chrono::steady_clock;

enum BenchExitCode { kSuccess = 0, kWrongResult = 1, kBadOptions = 2 };

constexpr int kBatches = 5;
// This many batches run even if one call takes longer than the time allowed for its size.
constexpr int kFewestBatches = 3;
// A library faults in the pages of its staging areas when it first uses them, and uses several
// areas in turn. One large call touches them all, but smaller sizes need several untimed calls.
constexpr std::size_t kCallsToTouchPages = 4;
constexpr std::size_t kBytesThatTouchAllPages = 4 << 20;

// Cores that were idle need time to reach their speed and, in a virtual machine, to get a real core
// each. Without this the first size can take a thousand times too long.
void warm_up(Library& library) {
  library.largest(0);
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(40);
  while (Clock::now() < end) continue;
}

// Makes calls back to back, and returns how long the slowest rank took. Each call has a different
// root, so that no root can run ahead of the ranks that it sends to.
double time_batch(Library& library, Memory& memory, const Workload& workload, std::size_t calls) {
  const int ranks = library.ranks();
  library.largest(0);
  const Clock::time_point start = Clock::now();
  for (int root = 0; calls > 0; --calls, root = root + 1 == ranks ? 0 : root + 1) {
    library.call(workload, root);
  }
  memory.synchronize();
  return library.largest(std::chrono::duration<double>(Clock::now() - start).count());
}

// Returns the median over batches of calls. Finding out how many calls fill a batch also warms the
// caches.
double seconds_per_call(Library& library, Memory& memory, const Workload& workload,
                        double allowed) {
  if (workload.bytes() < kBytesThatTouchAllPages) {
    time_batch(library, memory, workload, kCallsToTouchPages);
  }
  std::size_t calls = 1;
  while (time_batch(library, memory, workload, calls) < allowed / kBatches / 2) calls *= 2;
  std::vector<double> batches;
  for (double spent = 0; spent < allowed || batches.size() < kFewestBatches;) {
    spent += batches.emplace_back(time_batch(library, memory, workload, calls));
  }
  std::sort(batches.begin(), batches.end());
  return batches[batches.size() / 2] / static_cast<double>(calls);
}

// How much of the buffer must cross each rank's link, as nccl-tests defines it.
double bus_factor(Operation operation, int ranks) {
  if (operation == Operation::broadcast || operation == Operation::reduce) return 1;
  return (operation == Operation::all_reduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

void print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

std::string heading(const Options& options, Operation operation, int ranks) {
  return fmt::format("# {} of {} on {} worker{}{}{}{}\n#{:>12} {:>12} {:>12} {:>11} {:>11} {:>7}\n",
                     name_of(operation), name_of(options.type), ranks, ranks == 1 ? "" : "s",
                     options.in_place ? ", in place" : "",
                     options.gpu        ? ", GPU buffers"
                     : options.allocate ? ", allocated buffers"
                                        : "",
                     options.grouped > 0 ? fmt::format(", in groups of {}", options.grouped) : "",
                     "bytes", "elements", "time (us)", "alg (GB/s)", "bus (GB/s)", "check");
}

std::string row(const Options& options, const Workload& workload, int ranks, double seconds,
                bool correct) {
  const std::size_t buffers = workload.outputs().size();
  const double bandwidth = static_cast<double>(workload.bytes() * buffers) / seconds / 1e9;
  const double bus_bandwidth = bandwidth * bus_factor(workload.operation(), ranks);
  if (!options.json) {
    return fmt::format("{:13} {:12} {:12.2f} {:11.3f} {:11.3f} {:>7}\n", workload.bytes(),
                       workload.count(), seconds * 1e6, bandwidth, bus_bandwidth,
                       correct ? "ok" : "WRONG");
  }
  return fmt::format(
      R"({{"operation": "{}", "type": "{}", "workers": {}, "buffers": {}, "bytes": {}, )"
      R"("microseconds": {:.6g}, "algorithm_gb_per_s": {:.6g}, "bus_gb_per_s": {:.6g}, )"
      R"("correct": {}}})"
      "\n",
      name_of(workload.operation()), name_of(options.type), ranks, buffers, workload.bytes(),
      seconds * 1e6, bandwidth, bus_bandwidth, correct);
}

// Returns whether every rank's result was right.
bool measure(Library& library, Memory& memory, const Options& options, Workload& workload) {
  workload.fill();
  const double seconds =
      seconds_per_call(library, memory, workload, static_cast<double>(options.milliseconds) / 1e3);

  const int root = library.ranks() - 1;
  workload.fill();
  library.call(workload, root);
  memory.synchronize();
  const std::size_t wrong = workload.count_wrong_elements(root);
  if (wrong > 0) {
    fmt::print(stderr, "platoon bench: {} of {} bytes left {} wrong elements on rank {}\n",
               name_of(workload.operation()), workload.bytes(), wrong, library.rank());
  }
  const bool correct = library.largest(static_cast<double>(wrong)) == 0;
  if (library.rank() == 0) print(row(options, workload, library.ranks(), seconds, correct));
  return correct;
}

int run(Library& library, const Options& options) {
  const std::unique_ptr<Memory> memory = library.open_memory(options);
  warm_up(library);
  bool correct = true;
  for (const Operation operation : options.operations) {
    if (library.rank() == 0 && !options.json) print(heading(options, operation, library.ranks()));
    std::size_t last_bytes = 0;
    for (std::size_t bytes = options.min_bytes; bytes <= options.max_bytes;
         bytes *= options.factor) {
      Workload workload(*memory, options, operation, bytes, library.rank(), library.ranks());
      // Several small sizes may round to the same.
      if (workload.bytes() == last_bytes) continue;
      last_bytes = workload.bytes();
      correct &= measure(library, *memory, options, workload);
    }
  }
  return correct ? kSuccess : kWrongResult;
}

}  // namespace

int run_benchmark(Library& library, int argc, char** argv) {
  // After a usage error the other ranks exit with success, so that the job is not stopped before
  // rank 0 has printed it.
  const bool prints = library.rank() == 0;
  try {
    const Options options = parse_options(argc, argv);
    if (!options.help) return run(library, options);
    if (prints) print(std::string(usage()));
    return kSuccess;
  } catch (const UsageError& error) {
    if (!prints) return kSuccess;
    fmt::print(stderr, "platoon bench: {}. `platoon bench --help` lists the options\n",
               error.what());
    return kBadOptions;
  }
}

}  // namespace platoon::bench
