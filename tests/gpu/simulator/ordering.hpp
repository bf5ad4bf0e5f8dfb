#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// Finds races, even those that happened to give the right answer, with vector clocks over the
// streams of all the job's processes.
//
// Work is ordered by its stream, by events, and by waits for written values. What CPUs tell each
// other cannot be seen, so work that any CPU has seen finish precedes all work added after that.

namespace simulator {

inline constexpr int kMostStreams = 64;

// How many steps of each stream precede a moment.
struct Clock {
  void merge(const Clock& other);
  std::array<std::uint32_t, kMostStreams> steps{};
};

// One stream's place in the order.
struct StreamClock {
  StreamClock();
  // Starts its next step, which also follows `known`.
  void step(const Clock& known);

  int number;
  Clock clock;
};

void note_seen_by_cpu(const Clock& clock);
Clock seen_by_cpus();

// `word` names the same word in every process.
void note_written(std::uint64_t word, std::uint32_t value, const Clock& clock);
// What a wait for `value` is sure to follow, though the word may have moved on.
Clock before_value(std::uint64_t word, std::uint32_t value);

// The latest accesses to an allocation. It lies in zero-filled memory shared with importers.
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
