#pragma once

// samples.jsonl: what a job's ranks have used, and who has waited for whom, over the job's life.

#include <cstdint>
#include <string>
#include <vector>

namespace platoon::launcher {

inline constexpr const char* kSamplesFile = "samples.jsonl";

// One stretch of the job's time.
struct Sample {
  // -1: unknown.
  struct Rank {
    int cpu_percent = -1;  // of one core
    int memory_mib = -1;
    int gpu_percent = -1;
    int gpu_memory_mib = -1;
    int wait_percent = -1;  // of the time, in collectives
  };

  // A rank that others were waiting for.
  struct Awaited {
    int rank = 0;
    std::string place;     // its own: "__getitem__ (data.py:88)"
    std::string waits_in;  // the others': "all_reduce (train.py:141)"
    int percent = 100;     // of the stretch
  };

  std::int64_t end_ms = 0;  // since 1970
  std::int64_t length_ms = 0;
  int attempt = 0;
  std::vector<Rank> ranks;
  std::vector<Awaited> awaited;
};

}  // namespace platoon::launcher
