// Tests when readings a minute apart count as a hang.

#include <doctest/doctest.h>

#include "launcher/hangs/hang_detector.hpp"
#include "unit/hangs/made_up_stacks.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using Verdict = HangDetector::Verdict;

// Rank 0 waits and rank 1 is away, unless `change` has it otherwise in some minute.
Verdict after(int minutes, const std::function<void(JobStacks&, int minute)>& change,
              Clock::duration last_progress = {}) {
  HangDetector detector(5min);
  for (int minute = 1; minute <= minutes; ++minute) {
    JobStacks job = job_with({in_collective("all_reduce", 41), working(7)});
    change(job, minute);
    for (auto& [rank, stacks] : job.ranks) stacks.position = position_of(stacks.processes);
    detector.add(job, Clock::time_point(minute * 1min));
  }
  return detector.verdict(Clock::time_point(last_progress));
}

link::ProcessStacks& process_of(JobStacks& job, int rank) {
  return job.ranks[rank].processes.front();
}
void move_to(JobStacks& job, int rank, const link::WorkerStacks& place) {
  process_of(job, rank).threads = place.front().threads;
}

TEST_CASE("a job hangs once its ranks have waited in silence for the whole time") {
  const auto nothing = [](JobStacks&, int) {};
  CHECK(after(4, nothing) == Verdict::none);
  CHECK(after(5, nothing) == Verdict::hung);
  CHECK(after(9, nothing, 270s) == Verdict::none);
  CHECK(after(9, [](JobStacks& job, int) { move_to(job, 0, working(7)); }) == Verdict::none);
}

TEST_CASE("a rank whose stack, I/O or native code moves is only waited for") {
  CHECK(after(5, [](JobStacks& job, int minute) { move_to(job, 1, working(minute % 2)); }) ==
        Verdict::long_wait);
  CHECK(after(5, [](JobStacks& job, int minute) {
          process_of(job, 1).activity.main_io_bytes = minute;
        }) == Verdict::long_wait);
  CHECK(after(5, [](JobStacks& job, int minute) {
          process_of(job, 1).activity.io_bytes = minute << 24;
        }) == Verdict::long_wait);
  CHECK(after(5, [](JobStacks& job, int) {
          move_to(job, 1,
                  worker_at({{"sgemm", "/v/libtorch.so", 0, true}, own_frame("step", 7)}, true));
        }) == Verdict::long_wait);
}

TEST_CASE("a logger's trickle, or one look between two polls, hides no hang") {
  CHECK(after(5, [](JobStacks& job, int minute) {
          process_of(job, 1).activity.io_bytes = minute << 16;
        }) == Verdict::hung);
  CHECK(after(5, [](JobStacks& job, int minute) {
          move_to(job, 1, working(minute == 3 ? 6 : 7));
        }) == Verdict::hung);
}

TEST_CASE("a rank that is always found in the same collective may be getting through it") {
  const auto wakes = [](JobStacks& job, int minute) {
    process_of(job, 0).activity.wakeups = minute;
  };
  CHECK(after(5, wakes) == Verdict::none);
  CHECK(after(5, [&](JobStacks& job, int minute) {
          wakes(job, minute);
          process_of(job, 0).activity.is_polling = true;
        }) == Verdict::hung);
  CHECK(after(5, [](JobStacks& job, int minute) { job.collectives = minute; }) == Verdict::none);
}

TEST_CASE("ranks that all wait for their GPUs hang only if NCCL's counts stand still") {
  for (const std::uint64_t count : {0, 9}) {
    const Verdict verdict = after(5, [count](JobStacks& job, int) {
      for (const int rank : {0, 1}) move_to(job, rank, on_gpu(60));
      job.collectives = count;
    });
    CHECK(verdict == (count == 0 ? Verdict::none : Verdict::hung));
  }
}

}  // namespace
}  // namespace platoon::launcher
