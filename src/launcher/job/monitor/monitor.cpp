#include "launcher/job/monitor/monitor.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/monitor/saved_stacks.hpp"
#include "launcher/watch/cells.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using Ras = link::ReadStacks::Ras;
using Verdict = HangDetector::Verdict;

constexpr Clock::duration kShortestSampleInterval = 10s;
// Reading stacks may take one part in this many of a core.
constexpr int kCostFactor = 300;
constexpr int kConfirmingRounds = 16;
// A sample needs none, but `platoon ps` may share the measurement.
constexpr std::int64_t kUsageWindowMs = 100;
constexpr std::int64_t kSampleTimeoutMs = 5000;
constexpr std::size_t kAwaitedRanksRecorded = 4;

// Tests cannot wait for minutes.
Clock::duration hang_patience() {
  const auto seconds = parse_number<int>(value_of(current_environment(), "_PLATOON_HANG_SECONDS"));
  return std::chrono::seconds(std::max(1, seconds.value_or(300)));
}

std::int64_t in_ms(Clock::duration time) { return time / 1ms; }

}  // namespace

Monitor::Monitor(const Context& context)
    : context_(context), patience_(hang_patience()), timer_(context.loop) {
  schedule();
}

bool Monitor::is_silent() const { return Clock::now() >= context_.last_progress() + patience_; }

// A young job is sampled more often, so that a short one has something to show. The detector needs
// a few readings within its patience, and one just as that runs out.
void Monitor::schedule() {
  const Clock::time_point now = Clock::now();
  Clock::duration interval = std::max((now - began_) / 4, kShortestSampleInterval);
  interval = std::max(std::min(interval, patience_ / 5), kCostFactor * cost_);
  interval = std::min(interval, patience_ * 3 / 10);
  const Clock::duration until_due =
      std::max(context_.last_progress(), seen_moving_at_) + patience_ - now;
  if (until_due > 0s) interval = std::min(interval, until_due);
  timer_.start(interval, [this] {
    request_ =
        context_.measurement.ask({kUsageWindowMs}, [this](const Usage& usage) { take_use(usage); });
  });
}

void Monitor::take_use(const Usage& usage) {
  const Roster& roster = context_.roster;
  const Clock::time_point before = std::exchange(sampled_at_, Clock::now());
  Sample sample{.end_ms = link::unix_milliseconds(),
                .length_ms = std::max<std::int64_t>(1, in_ms(sampled_at_ - before)),
                .attempt = roster.attempt,
                .ranks = std::vector<Sample::Rank>(roster.worker_count())};
  for (const auto& [rank, reading] : usage.readings.by_process) {
    if (rank >= roster.worker_count() || !usage.cpu_ms.contains(rank)) continue;
    const std::int64_t total = usage.cpu_ms.at(rank);
    const std::int64_t used =
        std::max<std::int64_t>(0, total - std::exchange(cpu_ms_[rank], total));
    sample.ranks[rank] = {.cpu_percent = static_cast<int>(100 * used / sample.length_ms),
                          .memory_mib = static_cast<int>(reading.use.resident_bytes >> 20),
                          .gpu_percent = reading.gpu.busy_percent,
                          .gpu_memory_mib = static_cast<int>(reading.gpu.used_mib)};
  }
  // A single rank waits for nobody.
  if (roster.world_size() == 1) {
    context_.samples.add(sample);
    return schedule();
  }
  request_ = context_.stacks.read(
      {.timeout_ms = kSampleTimeoutMs},
      [this, sample](StackReadings readings) { take_stacks(std::move(readings), sample); });
}

void Monitor::take_stacks(StackReadings readings, Sample sample) {
  cost_ = readings.cpu_time;
  const JobStacks& job = latest_.emplace(std::move(readings.rounds.front()));
  std::size_t waiting = 0;
  for (const auto& [rank, stacks] : job.ranks) {
    if (stacks.position.kind == Position::Kind::unknown) continue;
    sample.ranks[rank - context_.roster.first_rank()].wait_percent =
        stacks.position.waits() ? 100 : 0;
    waiting += stacks.position.waits() ? 1 : 0;
  }
  const Diagnosis diagnosis = diagnose(job, Tense::present);
  for (const int rank : diagnosis.blamed) {
    if (2 * waiting < job.ranks.size() || sample.awaited.size() == kAwaitedRanksRecorded) break;
    // Ranks are not read at one instant, so in a running job they are often in different calls.
    if (job.ranks.at(rank).position.waits() && !job.lags.contains(rank)) continue;
    sample.awaited.push_back({rank, job.ranks.at(rank).position.place(), diagnosis.waits_in});
  }
  context_.samples.add(sample);

  detector_.add(job, Clock::now());
  const Verdict verdict =
      Clock::now() < seen_moving_at_ + patience_ ? Verdict::none : detector_.verdict(is_silent());
  if (verdict == Verdict::none) {
    has_confirmed_wait_ = false;
    if (diagnosis.text != warned_of_) warned_of_.clear();
  }
  const bool is_news =
      verdict == Verdict::hung || (verdict == Verdict::long_wait && !has_confirmed_wait_);
  is_news&& warned_of_.empty() ? confirm(verdict) : schedule();
}

void Monitor::confirm(Verdict suspected) {
  const Clock::duration window = patience_ / 30;
  const auto conclude = [=, this](const StackReadings& readings) {
    const Verdict verdict =
        std::min(suspected, HangDetector::verdict_on(readings.rounds, window, is_silent()));
    if (verdict == Verdict::hung) {
      request_ =
          context_.stacks.read({.depth = link::ReadStacks::Depth::all,
                                .timeout_ms = kSampleTimeoutMs,
                                .with_flight_recorder = true,
                                .ras = Ras::always},
                               [this](const StackReadings& all) { warn(all.rounds.front()); });
      return;
    }
    if (verdict == Verdict::long_wait) mention_long_wait(readings.rounds.back());
    if (verdict < suspected) seen_moving_at_ = Clock::now();
    schedule();
  };
  request_ = context_.stacks.read({.rounds = kConfirmingRounds,
                                   .window_ms = in_ms(window),
                                   .timeout_ms = in_ms(window) + 2 * kSampleTimeoutMs,
                                   .ras = suspected == Verdict::hung ? Ras::always : Ras::never},
                                  conclude);
}

void Monitor::warn(const JobStacks& job) {
  schedule();
  const Diagnosis diagnosis = diagnose(job, Tense::present);
  if (diagnosis.text.empty()) return;
  warned_of_ = latest_ ? diagnose(*latest_, Tense::present).text : "";
  const int attempt = context_.roster.attempt;
  const std::string saved = save_stacks(context_.log_folder, attempt, job, diagnosis);
  context_.record.log_event("hang", {{"attempt", attempt}, {"message", diagnosis.text}});
  context_.console.say(fmt::format(
      "warning: the job seems hung, with no progress for {}: {}\n  it is left running; to end it, "
      "use `platoon stop`{}",
      watch::span(patience_), diagnosis.text, saved.empty() ? "" : "\n  stacks: " + saved));
  context_.on_hang(diagnosis.text);
}

// An evaluation may keep the others waiting in every epoch, so each rank is mentioned only once.
void Monitor::mention_long_wait(const JobStacks& job) {
  has_confirmed_wait_ = true;
  const Diagnosis diagnosis = diagnose(job, Tense::present);
  if (diagnosis.blamed.empty()) return;
  context_.record.log_event("long_wait",
                            {{"attempt", context_.roster.attempt}, {"message", diagnosis.text}});
  if (!mentioned_ranks_.insert(diagnosis.blamed.front()).second) return;
  context_.console.say(fmt::format("ranks have waited {} for one that is still at work: {}",
                                   watch::span(patience_), diagnosis.text));
}

}  // namespace platoon::launcher
