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
              bool is_silent = true) {
  HangDetector detector(5min);
  for (int minute = 1; minute <= minutes; ++minute) {
    JobStacks job = job_with({in_collective("all_reduce", 41), working(7)});
    change(job, minute);
    for (auto& [rank, stacks] : job.ranks) stacks.position = position_of(stacks.processes);
    job.settle_gpu_waits();
    detector.add(job, Clock::time_point(minute * 1min));
  }
  return detector.verdict(is_silent);
}

link::ProcessStacks& process_of(JobStacks& job, int rank) {
  return job.ranks[rank].processes.front();
}
void move_to(JobStacks& job, int rank, const link::WorkerStacks& place) {
  process_of(job, rank).threads = place.front().threads;
}

TEST_CASE("a job hangs once its ranks have waited in silence for the whole time") {
  const auto nothing = [](JobStacks&, int) {};
  CHECK(after(2, nothing) == Verdict::none);
  CHECK(after(5, nothing) == Verdict::hung);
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

TEST_CASE("a rank that runs one line of Python is only waited for") {
  CHECK(after(5, [](JobStacks& job, int) {
          link::ThreadStack& script = process_of(job, 1).threads[0];
          script.is_running = script.holds_gil = true;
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
          process_of(job, 0).activity.sleep = link::Sleep::timer;
        }) == Verdict::hung);
  CHECK(after(5, [](JobStacks& job, int minute) { job.collectives = minute; }) == Verdict::none);
}

TEST_CASE("ranks that all wait for their GPUs hang unless they get through steps") {
  for (const std::uint64_t steps : {0, 100}) {
    const Verdict verdict = after(5, [steps](JobStacks& job, int minute) {
      for (const int rank : {0, 1}) {
        move_to(job, rank, on_gpu(60 + rank));
        process_of(job, rank).activity.wakeups = steps * minute;
      }
    });
    CHECK(verdict == (steps == 0 ? Verdict::hung : Verdict::none));
  }
}

TEST_CASE("an evaluation on one GPU, or a download, is only waited for") {
  CHECK(after(5, [](JobStacks& job, int) { move_to(job, 1, on_gpu(60)); }) == Verdict::long_wait);
  CHECK(after(5, [](JobStacks& job, int minute) {
          process_of(job, 1).activity = {.wakeups = 1000UL * minute, .sleep = link::Sleep::other};
        }) == Verdict::long_wait);
}

TEST_CASE("output hides a hang only where the ranks may be getting through their collectives") {
  CHECK(after(
            5, [](JobStacks&, int) {}, /*is_silent=*/false) == Verdict::hung);
  const auto spins = [](JobStacks& job, int) { process_of(job, 0).threads[0].is_running = true; };
  CHECK(after(5, spins, /*is_silent=*/false) == Verdict::none);
  CHECK(after(5, spins) == Verdict::hung);
}

}  // namespace
}  // namespace platoon::launcher
