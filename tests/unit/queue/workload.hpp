#pragma once

// A random lab, the jobs that its users launch, and what goes wrong meanwhile. Times are in
// milliseconds from the start.

#include <cstdint>
#include <random>
#include <vector>

#include "launcher/queue/demand.hpp"

namespace platoon::launcher {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  // The standard distributions differ between libraries, and a seed must mean one workload.
  int between(int least, int most) {
    return least + static_cast<int>(engine_() % static_cast<unsigned>(most - least + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  auto among(const auto& values) { return values[between(0, std::ssize(values) - 1)]; }

 private:
  std::mt19937 engine_;
};

struct Workload {
  struct Queue {
    int user = 0;
    int skew = 0;             // of its clock
    std::vector<int> delays;  // of its link to each host, one way
  };

  struct Job {
    enum class Kind {
      finite,
      // Has further runs until the finite jobs of all other users are over.
      endless_sweep,
      // Is launched again whenever it starts, until all finite jobs are over.
      stream,
    };
    Kind kind = Kind::finite;
    int queue = 0;
    int launched_at = 0;
    int runs = 1;
    int max_parallel = 0;
    Demand demand;  // with all its hosts up
  };

  struct Fault {
    enum class Kind { host_down, outside_use, queue_dies };
    Kind kind{};
    int at = 0;
    int length = 0;
    int target = 0;  // a host or a queue
    link::GpuKey gpu = 0;
  };

  std::vector<int> gpus;  // of each host
  std::vector<Queue> queues;
  std::vector<Job> jobs;
  std::vector<Fault> faults;
  int longest_run = 0;
  int most_skew = 0;  // between any two clocks
};

Workload random_workload(Dice& dice);

}  // namespace platoon::launcher
