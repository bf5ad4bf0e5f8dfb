#pragma once

// Finds races between streams, even those that happened to give the right answer, with vector
// clocks over the streams of all the job's processes.
//
// Work is ordered by its stream, by events, and by waits for written values. The simulator cannot
// see what CPUs tell each other, so it assumes that work which any CPU has seen finish precedes all
// work that is added later.

#include <array>
#include <cstddef>
#include <cstdint>

namespace simulator {

inline constexpr int kMostStreams = 64;

// A vector clock: the number of steps of each stream that precede some moment.
struct Clock {
  void merge(const Clock& other);
  std::array<std::uint32_t, kMostStreams> steps{};
};

// One stream's number and its vector clock.
struct StreamClock {
  StreamClock();
  // Starts the stream's next step, which also comes after everything in `known`.
  void step(const Clock& known);

  int number;
  Clock clock;
};

void note_seen_by_cpu(const Clock& clock);
Clock seen_by_cpus();

// Records that a stream wrote `value`. `word` identifies the same word in every process.
void note_written(std::uint64_t word, std::uint32_t value, const Clock& clock);
// Returns the clock that a wait for `value` is sure to come after, even if the word has changed
// since.
Clock before_value(std::uint64_t word, std::uint32_t value);

// The latest accesses to an allocation, against which each new one is checked. It lies in
// zero-filled memory that is shared with the processes that import the allocation.
class History {
 public:
  void add(const StreamClock& stream_clock, std::size_t begin, std::size_t end, bool writes);

 private:
  struct Access {
    std::size_t begin, end;
    std::uint32_t step;
    std::uint16_t stream_clock;
    bool writes;
  };
  std::size_t count_;
  std::array<Access, 1024> latest_;
};

}  // namespace simulator
