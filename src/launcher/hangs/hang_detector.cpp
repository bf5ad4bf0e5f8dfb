#include "launcher/hangs/hang_detector.hpp"

#include <algorithm>

namespace platoon::launcher {
namespace {

constexpr std::size_t kFewestReadings = 3;
// Less than this may be a logger's or a monitor's thread.
constexpr std::uint64_t kBackgroundBytesPerSecond = 32 << 10;
// Pausing a running thread to read it counts as a wakeup or two.
constexpr std::uint64_t kWakeupsPerReading = 2;

// More than a loop has that only checks whether something has come.
constexpr std::uint64_t kPollsPerSecond = 2;

using History = std::vector<const Position*>;  // of one rank

// What shows that a rank has stayed in one call, and has not just been found in the same one each
// time.
enum class Stay : std::uint8_t { none, likely, certain };

Stay stay_of(const History& history) {
  const Position& first = *history.front();
  const bool stands_still = std::ranges::all_of(history, [&first](const Position* position) {
    return position->waits() && position->signature == first.signature;
  });
  if (!stands_still) return Stay::none;
  const bool polls = std::ranges::any_of(history, [](const Position* one) {
    return one->activity.sleep == link::Sleep::timer || one->activity.sleep == link::Sleep::other;
  });
  const auto pauses = std::ranges::count(history, true, &Position::computes);
  if (history.back()->activity.wakeups - first.activity.wakeups > kWakeupsPerReading * pauses)
    return polls ? Stay::likely : Stay::none;
  // MPI spins through any number of calls without a wakeup, but a training step on a GPU has some.
  return pauses > 0 && first.kind != Position::Kind::on_gpu ? Stay::likely : Stay::certain;
}

bool has_moved(const History& history, Clock::duration length) {
  const Position& first = *history.front();
  const Position& last = *history.back();
  // A rank that waits now, and has not all the time, is getting through its collectives.
  if (last.waits() || first.signature != last.signature) return true;
  // A loop that polls is now and then caught outside its sleep.
  const auto readings = std::ssize(history);
  if (4 * std::ranges::count(history, last.signature, &Position::signature) < 3 * readings)
    return true;
  // Work in Python can spend nearly all its time on one line, as an endless loop does.
  const auto is_busy = [](const Position* one) { return one->computes || one->runs_python; };
  if (2 * std::ranges::count_if(history, is_busy) > readings) return true;
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(length).count();
  // The kernel counts no bytes for recv and send, but each piece wakes the thread.
  if (last.activity.sleep == link::Sleep::other &&
      last.activity.wakeups - first.activity.wakeups > kPollsPerSecond * seconds)
    return true;
  return last.activity.main_io_bytes != first.activity.main_io_bytes ||
         last.activity.io_bytes - first.activity.io_bytes > kBackgroundBytesPerSecond * seconds;
}

}  // namespace

HangDetector::Observation HangDetector::observe(const JobStacks& job, Clock::time_point now) {
  Observation observation{now, {}, job.collectives};
  for (const auto& [rank, stacks] : job.ranks) {
    Position& position = observation.positions[rank] = stacks.position;
    position.frames = {};
  }
  return observation;
}

void HangDetector::add(const JobStacks& job, Clock::time_point now) {
  observations_.push_back(observe(job, now));
  while (observations_.front().at < now - patience_) observations_.pop_front();
}

HangDetector::Verdict HangDetector::verdict(bool is_silent) const {
  Observations window;
  for (const Observation& observation : observations_) window.push_back(&observation);
  return window.size() < kFewestReadings ? Verdict::none : judge(window, patience_, is_silent);
}

HangDetector::Verdict HangDetector::verdict_on(const std::vector<JobStacks>& readings,
                                               Clock::duration length, bool is_silent) {
  std::deque<Observation> observations;
  Observations window;
  for (const JobStacks& job : readings)
    window.push_back(&observations.emplace_back(observe(job, {})));
  return window.empty() ? Verdict::none : judge(window, length, is_silent);
}

HangDetector::Verdict HangDetector::judge(const Observations& window, Clock::duration length,
                                          bool is_silent) {
  const Observation& last = *window.back();
  const std::uint64_t earlier_count = window.front()->collectives;
  if (earlier_count != 0 && last.collectives != 0 && earlier_count != last.collectives)
    return Verdict::none;
  Stay surest = Stay::none;
  bool some_move = false;
  for (const auto& [rank, position] : last.positions) {
    History history;
    for (const Observation* observation : window)
      history.push_back(&observation->positions.at(rank));
    const Stay stay = stay_of(history);
    surest = std::max(surest, stay);
    some_move |= stay == Stay::none && has_moved(history, length);
  }
  if (!is_silent) return surest == Stay::certain && !some_move ? Verdict::hung : Verdict::none;
  if (surest == Stay::none) return Verdict::none;
  return some_move ? Verdict::long_wait : Verdict::hung;
}

}  // namespace platoon::launcher
