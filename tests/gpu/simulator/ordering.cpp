#include "gpu/simulator/ordering.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "gpu/simulator/settings.hpp"

namespace simulator {
namespace {

struct Written {
  std::uint64_t word;
  std::uint32_t value;
  Clock clock;
};

struct Shared {
  Written& slot_of(std::uint64_t word, std::uint32_t value) {
    return written[(word * 1009 + value) % written.size()];
  }

  int streams;
  Clock seen_by_cpus;
  Clock started;
  std::array<Written, 8191> written;
};

// Locks the state that the job's processes share. It uses a file lock, which is released even if
// its holder is killed.
class Locked {
 public:
  Locked() { ::flock(file(), LOCK_EX); }
  Locked(const Locked&) = delete;
  ~Locked() { ::flock(file(), LOCK_UN); }

  Shared* operator->() const {
    static void* const shared =
        ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file(), 0);
    return static_cast<Shared*>(shared);
  }

 private:
  static int file() {
    static const int descriptor = [] {
      const int opened = ::open(shared_path("order").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
      require(::ftruncate(opened, sizeof(Shared)) == 0, "cannot write in PLATOON_SIM_DIR");
      return opened;
    }();
    return descriptor;
  }
};

}  // namespace

void Clock::merge(const Clock& other) {
  for (int i = 0; i < kMostStreams; ++i) steps[i] = std::max(steps[i], other.steps[i]);
}

StreamClock::StreamClock() : number(Locked()->streams++) {
  require(number < kMostStreams, "more streams than the simulator has room for");
}

void StreamClock::step(const Clock& known) {
  clock.merge(known);
  Locked()->started.steps[number] = ++clock.steps[number];
}

void note_seen_by_cpu(const Clock& clock) { Locked()->seen_by_cpus.merge(clock); }

Clock seen_by_cpus() { return Locked()->seen_by_cpus; }

void note_written(std::uint64_t word, std::uint32_t value, const Clock& clock) {
  Locked()->slot_of(word, value) = {word, value, clock};
}

// If a CPU wrote the value, or its record has been overwritten, assume that the wait follows all
// work that has started. That avoids false reports.
Clock before_value(std::uint64_t word, std::uint32_t value) {
  const Locked shared;
  const Written& found = shared->slot_of(word, value);
  return found.word == word && found.value == value ? found.clock : shared->started;
}

void History::add(const StreamClock& stream_clock, std::size_t begin, std::size_t end,
                  bool writes) {
  static const bool allows_races = !variable("PLATOON_SIM_RACES").empty();
  if (allows_races) return;
  const Locked shared;
  for (std::size_t i = 0; i < std::min(count_, latest_.size()); ++i) {
    const Access& earlier = latest_[i];
    if (earlier.step <= stream_clock.clock.steps[earlier.stream_clock] ||
        !(writes || earlier.writes) || earlier.end <= begin || end <= earlier.begin) {
      continue;
    }
    violation(std::string("a race: nothing orders this ") + (writes ? "write" : "read") +
              " of bytes " + std::to_string(begin) + " to " + std::to_string(end) + " by stream " +
              std::to_string(stream_clock.number) + " after the " +
              (earlier.writes ? "write" : "read") + " by stream " +
              std::to_string(earlier.stream_clock));
  }
  latest_[count_++ % latest_.size()] = {begin, end, stream_clock.clock.steps[stream_clock.number],
                                        static_cast<std::uint16_t>(stream_clock.number), writes};
}

}  // namespace simulator
