// Tests whom the stacks blame, in what words, and how they are merged.

#include <algorithm>

#include <doctest/doctest.h>

#include "launcher/hangs/stacks_text.hpp"
#include "launcher/hangs/wait_profile.hpp"
#include "unit/hangs/made_up_stacks.hpp"

namespace platoon::launcher {
namespace {

using Workers = std::vector<link::WorkerStacks>;

std::string said_of(const JobStacks& job) { return diagnose(job, Tense::present).text; }

TEST_CASE("the rank that stays away is named, with the line of the loader that it waits for") {
  Workers workers(16, in_collective("all_reduce", 141));
  workers[13] = worker_at({{"Queue.get", "/usr/lib/python3.11/multiprocessing/queues.py", 113},
                           own_frame("main", 130)});
  workers[13].push_back(worker_at({{"_worker_loop", "/v/site-packages/worker.py", 2}}).front());
  workers[13].push_back(worker_at({own_frame("__getitem__", 88, "/p/data.py")}).front());
  const Diagnosis diagnosis = diagnose(job_with(workers), Tense::present);
  CHECK(diagnosis.text ==
        "rank 13 on node2 is in __getitem__ (data.py:88); the other 15 wait for it in all_reduce "
        "(train.py:141)");
  CHECK(diagnosis.blamed == std::vector{13});
}

TEST_CASE("a launcher that sees a part of the world blames no rank that waits") {
  JobStacks job = job_with({in_collective("barrier", 7), in_collective("all_reduce", 9),
                            in_collective("all_reduce", 9)});
  job.is_partial = true;
  CHECK(diagnose(job, Tense::present).blamed.empty());
  CHECK(said_of(job) ==
        "rank 0 on node1 waits in barrier (train.py:7); ranks 1-2 on node1 wait in all_reduce "
        "(train.py:9); no rank here stays away, so one on another host may be stuck or slow; look "
        "there");
}

TEST_CASE("nobody is blamed unless some rank waits") {
  CHECK(said_of(job_with({working(1), working(2), working(2)})).empty());
  CHECK(said_of(job_with({in_collective("get_rank", 1), working(2)})).empty());
}

TEST_CASE("a rank that had left its loader by the time of the native reading is still in it") {
  const link::Frame later{.function = "c10d::Work::wait", .file = "libtorch.so", .is_native = true};
  const link::Frame select{"select", "/usr/lib/python3.11/selectors.py", 415};
  CHECK(position_of(worker_at({later, own_frame("main", 11)})).waits());
  CHECK_FALSE(position_of(worker_at({later, select, own_frame("main", 11)})).waits());
}

TEST_CASE("ranks in different collectives are told apart, by their callers if need be") {
  const auto usual = in_collective("all_reduce", 41);
  CHECK(said_of(job_with({usual, in_collective("barrier", 50), usual})) ==
        "the ranks wait in different collectives: rank 1 on node1 in barrier (train.py:50); ranks "
        "0, 2 on node1 in all_reduce (train.py:41)");
  const Diagnosis tie =
      diagnose(job_with({usual, in_collective("all_reduce", 41, 210)}), Tense::past);
  CHECK(tie.blamed.empty());
  CHECK(tie.text.ends_with("rank 1 on node1 in all_reduce (train.py:41) from main (train.py:210)"));
}

TEST_CASE("if all wait in one place, the network is suspected") {
  const Diagnosis diagnosis =
      diagnose(job_with(Workers(16, in_collective("all_reduce", 41))), Tense::past);
  CHECK(diagnosis.blamed.empty());
  CHECK(diagnosis.text.starts_with(
      "all 16 ranks waited in all_reduce (train.py:41), and none stayed away; check the network"));
}

TEST_CASE("a rank that is stopped, has ended or cannot be reached is waited for") {
  Workers workers(3, in_collective("barrier", 5));
  workers[2].front().state = 'T';
  CHECK(said_of(job_with(workers))
            .starts_with("rank 2 on node1 is in step (train.py:5), stopped by"));
  workers[2].clear();
  JobStacks job = job_with(workers);
  job.ranks[2].is_unreachable = true;
  CHECK(said_of(job).starts_with("rank 2 on node1 is on a host that does not answer; the other 2"));
  job.ranks[2] = {.host = "node1", .ending = "exited with code 0"};
  CHECK(said_of(job).starts_with("rank 2 on node1 exited with code 0; the other 2 wait for it"));
}

TEST_CASE("where all wait for their GPUs, NCCL's counts tell for whom") {
  JobStacks job = job_with(Workers(10, on_gpu(60)));
  const std::map<std::string, std::string> addresses{{"10.0.0.1", "node1"}, {"10.0.0.2", "node2"}};
  job.take_counts(
      {{"node1",
        {{"c", "10.0.0.1", 101, 8}, {"c", "10.0.0.2", 101, 7}, {"d", "10.0.0.1", 100, 2}}}},
      addresses);
  CHECK(said_of(job) ==
        "rank 9 on node2 has begun 7 of the 8 collectives that others have, and is in "
        "cudaStreamSynchronize (train.py:60); the other 9 wait for it in cudaStreamSynchronize "
        "(train.py:60); if its GPU is not slow or stuck, check the network");
  CHECK(profile_waits({job, job}).at(9).lags);
  CHECK_FALSE(profile_waits({job, job_with(Workers(10, on_gpu(60)))}).at(9).lags);

  // On a network that the launcher does not know, a pid that two hosts have names nobody.
  job.lags.clear();
  job.take_counts(
      {{"node1", {{"c", "", 0, 8}, {"c", "10.9.0.1", 101, 7}, {"c", "10.9.0.1", 105, 7}}}},
      addresses);
  CHECK(diagnose(job, Tense::present).blamed == std::vector{5});
}

TEST_CASE("ranks that wait for their GPUs on different lines are not in different collectives") {
  const Diagnosis diagnosis =
      diagnose(job_with({on_gpu(50), on_gpu(60), on_gpu(60)}), Tense::present);
  CHECK(diagnosis.blamed.empty());
  CHECK(diagnosis.text.starts_with("all 3 ranks wait in cudaStreamSynchronize (train.py:60)"));
}

TEST_CASE("a wait in autograd's thread is the script's, and another thread is only mentioned") {
  link::WorkerStacks backward = worker_at(
      {{"backward", "/v/site-packages/torch/autograd/graph.py", 9}, own_frame("step", 34)});
  backward[0].threads.push_back({"pt_autograd_0", true, {on_gpu(0)[0].threads[0].frames[1]}});
  link::WorkerStacks stuck =
      worker_at({{"Queue.get", "/usr/lib/python3.11/queue.py", 171}, own_frame("step", 8)});
  stuck[0].threads.push_back({"Thread-1", false, {own_frame("monitor", 4)}});
  CHECK(
      said_of(job_with({backward, stuck})) ==
      "rank 1 on node1 is in step (train.py:8), with another thread in monitor (train.py:4); rank "
      "0 waits for it in cudaStreamSynchronize (train.py:34)");
}

TEST_CASE("a profile has the share of the readings that found a rank waiting") {
  const JobStacks apart = job_with({in_collective("all_reduce", 41), working(7)});
  const auto profiles = profile_waits({apart, apart, apart, job_with({working(3), working(3)})});
  CHECK(profiles.at(0).operation == "all_reduce");
  CHECK(profiles.at(0).wait_percent == 75);
  CHECK(profiles.at(1).wait_percent == 0);
  CHECK(profiles.at(1).place == "step (train.py:7)");
}

TEST_CASE("512 ranks fit one screen, the odd ones first, wherever they are") {
  Workers workers(512, in_collective("all_reduce", 141));
  workers[300] = working(88);
  for (const int scattered : {0, 200}) {
    for (int rank = 0; rank < scattered; ++rank)
      workers[2 * rank + 1] = in_collective("send", rank);
    const JobStacks job = job_with(workers);
    const MergedStacks merged =
        merge_stacks(job, diagnose(job, Tense::present), [](int) { return false; });
    const std::string text = as_text(merged, {.lines = 22});
    CHECK(std::ranges::count(text, '\n') <= 22);
    CHECK(text.find("\n\nrank 300 on node38 (pid 104)\n  > step (train.py:88)\n") !=
          std::string::npos);
    CHECK(text.find(" on 64 hosts, waiting in all_reduce\n") != std::string::npos);
    CHECK(to_json(merged_stacks_from_json(to_json(merged)).value_or(MergedStacks{})) ==
          to_json(merged));
  }
}

TEST_CASE("a traceback gives the place of a rank that has timed out") {
  const link::Frames frames = frames_in_traceback(
      "[rank0]: Traceback (most recent call last):\n"
      "[rank0]:   File \"/p/train.py\", line 46, in main\n[rank0]:     dist.all_reduce(total)\n"
      "[rank0]:   File \"/v/site-packages/torch/distributed/distributed_c10d.py\", line 3, in "
      "all_reduce\n");
  CHECK(position_of(worker_at(frames)).place() == "all_reduce (train.py:46)");
}

}  // namespace
}  // namespace platoon::launcher
