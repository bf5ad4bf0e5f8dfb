#include "launcher/hangs/hang_detector.hpp"

#include <algorithm>

namespace platoon::launcher {
namespace {

constexpr std::size_t kFewestReadings = 3;
// Less than this may be a logger's or a monitor's thread.
constexpr std::uint64_t kBackgroundBytesPerSecond = 32 << 10;
// Pausing a running thread to read it counts as a wakeup or two.
constexpr std::uint64_t kWakeupsPerReading = 2;

using History = std::vector<const Position*>;  // of one rank

// Whether the rank has stayed in one call, and has not just been found in the same one each time.
bool has_kept_waiting(const History& history, bool counts_are_known) {
  const Position& first = *history.front();
  const bool stands_still = std::ranges::all_of(history, [&first](const Position* position) {
    return position->waits() && position->signature == first.signature;
  });
  if (!stands_still || counts_are_known) return stands_still;
  if (std::ranges::any_of(history, [](const auto* one) { return one->activity.is_polling; }))
    return true;
  const auto pauses = std::ranges::count(history, true, &Position::computes);
  return history.back()->activity.wakeups - first.activity.wakeups <= kWakeupsPerReading * pauses;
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
  if (2 * std::ranges::count(history, true, &Position::computes) > readings) return true;
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(length).count();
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

HangDetector::Verdict HangDetector::verdict(Clock::time_point last_progress) const {
  if (observations_.empty() || observations_.back().at < last_progress + patience_)
    return Verdict::none;
  Observations window;
  for (const Observation& observation : observations_) window.push_back(&observation);
  return window.size() < kFewestReadings ? Verdict::none : judge(window, patience_);
}

HangDetector::Verdict HangDetector::verdict_on(const std::vector<JobStacks>& readings,
                                               Clock::duration length) {
  std::deque<Observation> observations;
  Observations window;
  for (const JobStacks& job : readings)
    window.push_back(&observations.emplace_back(observe(job, {})));
  return window.empty() ? Verdict::none : judge(window, length);
}

HangDetector::Verdict HangDetector::judge(const Observations& window, Clock::duration length) {
  const Observation& last = *window.back();
  const bool counts_are_known = window.front()->collectives != 0 && last.collectives != 0;
  if (counts_are_known && window.front()->collectives != last.collectives) return Verdict::none;
  bool some_wait = false;
  bool some_move = false;
  // Ranks that all wait for their GPUs may just have given them much to do.
  bool is_gpu_work = !counts_are_known;
  for (const auto& [rank, position] : last.positions) {
    History history;
    for (const Observation* observation : window)
      history.push_back(&observation->positions.at(rank));
    const bool waits = has_kept_waiting(history, counts_are_known);
    some_wait |= waits;
    some_move |= !waits && has_moved(history, length);
    is_gpu_work &= position.kind == Position::Kind::on_gpu;
  }
  if (!some_wait || is_gpu_work) return Verdict::none;
  return some_move ? Verdict::long_wait : Verdict::hung;
}

}  // namespace platoon::launcher
