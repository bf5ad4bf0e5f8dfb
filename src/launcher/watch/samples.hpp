#pragma once

// samples.jsonl: what a job's ranks have used, and who has waited for whom, over the job's life.
// docs/report.md gives the format.

#include <array>
#include <cstddef>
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

  std::int64_t start_ms() const { return end_ms - length_ms; }
};

// A member of Sample::Rank, with its name in the file.
struct SampleMetric {
  const char* name;
  int Sample::Rank::*member;
  bool keeps_peak;  // a merged stretch has the highest value, and not the mean
};

inline constexpr std::array<SampleMetric, 5> kSampleMetrics{{
    {"gpu_percent", &Sample::Rank::gpu_percent, false},
    {"gpu_memory_mib", &Sample::Rank::gpu_memory_mib, true},
    {"cpu_percent", &Sample::Rank::cpu_percent, false},
    {"memory_mib", &Sample::Rank::memory_mib, true},
    {"wait_percent", &Sample::Rank::wait_percent, false},
}};

// With its newline.
std::string to_json_line(const Sample& sample);

// The samples of the job in `folder`, without those that are damaged or of a later format.
std::vector<Sample> samples_recorded_in(const std::string& folder);

// How many stretches are kept of a job. It falls as the ranks grow, which bounds the file's size.
std::size_t sample_limit(const std::vector<Sample>& samples);

// Merges neighbours, the shortest first, until at most `count` are left. `count` is at least 1.
void merge_samples(std::vector<Sample>& samples, std::size_t count);

// Keeps the few ranks that were awaited longest, and cuts very long names.
void limit_awaited(Sample& sample);

}  // namespace platoon::launcher
