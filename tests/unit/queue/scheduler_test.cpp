// Each of the scheduler's rules, on one host.

#include "launcher/queue/scheduler.hpp"

#include <deque>

#include <doctest/doctest.h>

namespace platoon::launcher {
namespace {

constexpr LinkId kOnlyHost{0};

struct OneHost {
  Candidate& launch(int gpus, const GpuKeys& among = {0, 1, 2, 3}) {
    ++now;
    return jobs.emplace_back(
        Candidate{.who = {.job = "own" + std::to_string(now), .queued_ms = now, .is_own = true},
                  .demand = {.offers = {{kOnlyHost, among}}, .total = gpus},
                  .own = {0, now}});
  }

  void hold(const GpuKeys& gpus, link::Claimant who = {.job = "theirs"}) {
    host.claims.holders.push_back({std::move(who), now, gpus});
  }

  void let_colleague_wait(link::Precedence precedence, const GpuKeys& wanted = {0, 1, 2, 3}) {
    host.claims.waiters.push_back(
        {.who = {.job = "waits"}, .precedence = precedence, .wanted = wanted});
  }

  Decision decision() {
    std::vector<Candidate*> candidates;
    for (Candidate& job : jobs) candidates.push_back(&job);
    return decide({{kOnlyHost, host}}, candidates, now);
  }

  // The index of the job, or -1.
  int starts() { return static_cast<int>(decision().starts.value_or(-1)); }

  std::int64_t now = 1000;
  HostState host;
  std::deque<Candidate> jobs;
};

TEST_CASE_FIXTURE(OneHost,
                  "a job starts on GPUs that nobody holds, locks, uses or wants before it") {
  hold({0});
  hold({1}, {});
  host.used_outside = {2};
  let_colleague_wait({0, now}, {3});
  launch(1, {0, 1, 2, 3, 4});
  CHECK(decision().shares == Shares{{kOnlyHost, {4}}});
}

TEST_CASE_FIXTURE(OneHost,
                  "a job that waits wants the busy GPUs, and the free ones that it needs") {
  hold({0, 1});
  Candidate& large = launch(3);
  large.runs = 7;
  launch(1);
  Decision made = decision();
  REQUIRE(!made.starts);
  CHECK(made.waiters[kOnlyHost].front() == link::Waiter{large.who, large.own, 3, 7, {0, 1, 2, 3}});
  launch(1, {4});
  CHECK(starts() == 2);
}

TEST_CASE_FIXTURE(OneHost, "a small job passes one that could not start anyway") {
  host.used_outside = {0};
  launch(4);
  launch(1);
  CHECK(starts() == 1);
}

TEST_CASE_FIXTURE(OneHost, "a job stops keeping GPUs idle only for one that ran before its turn") {
  hold({0});
  launch(4);
  launch(1);
  now += kPatienceMs - 2;
  CHECK(starts() == -1);
  now += 1;
  CHECK(starts() == 1);
  host.claims.holders.clear();
  hold({1});
  now += 1000 * kPatienceMs;
  CHECK(starts() == -1);
}

TEST_CASE_FIXTURE(OneHost,
                  "the user who holds less goes first, and then the one who waited longer") {
  hold({0}, {.job = "earlier", .is_own = true});
  launch(1);
  let_colleague_wait({0, now + 500});
  CHECK(starts() == -1);
  host.claims.waiters[0].precedence = {1, now - 1};
  CHECK(starts() == -1);
  host.claims.waiters[0].precedence = {1, now + 1};
  CHECK(starts() == 0);
  host.claims.waiters[0].precedence = {2, 0};
  CHECK(starts() == 0);
}

TEST_CASE_FIXTURE(OneHost,
                  "a sweep's own runs count against it, and its user's later jobs do not") {
  const link::Claimant who = launch(1).who;
  hold({0}, {.job = who.job + ".1", .queued_ms = who.queued_ms, .is_own = true});
  hold({1}, {.job = "later", .queued_ms = who.queued_ms + 1, .is_own = true});
  hold({2}, {.job = "same moment", .queued_ms = who.queued_ms, .is_own = true});
  decision();
  CHECK(jobs[0].precedence.held == 1);
}

TEST_CASE_FIXTURE(OneHost, "a job is behind its user's earlier one in another queue") {
  host.claims.waiters.push_back(
      {.who = {.job = "earlier", .is_own = true}, .precedence = {5, 0}, .wanted = {0, 1, 2, 3}});
  launch(1);
  CHECK(starts() == -1);
  CHECK(jobs[0].precedence == link::Precedence{5, 0});
  host.claims.waiters[0].who.queued_ms = now + 1;
  CHECK(starts() == 0);
}

TEST_CASE_FIXTURE(OneHost, "a sweep that runs one at a time gives way after each") {
  Candidate& sweep = launch(1);
  CHECK(starts() == 0);
  ++sweep.runs_started;
  let_colleague_wait({0, ++now});
  ++now;
  CHECK(starts() == -1);
}

TEST_CASE_FIXTURE(OneHost, "a claim that loses a race does not cost a job its turn") {
  const Candidate& job = launch(4);
  const link::Precedence before = job.own;
  ++now;
  hold({0, 1, 2, 3}, job.who);
  host.unconfirmed = {job.who.job};
  decision();
  host = {};
  decision();
  CHECK(job.precedence == before);
}

TEST_CASE_FIXTURE(OneHost,
                  "of many jobs a host is shown the first, and any that wants a further GPU") {
  hold({0, 1});
  for (std::size_t count = 0; count < 2 * kWaitersShown; ++count) launch(1, {0});
  const Candidate& large = launch(3, {1, 2, 3});
  const std::vector<link::Waiter> shown = decision().waiters[kOnlyHost];
  CHECK(shown.size() == kWaitersShown + 1);
  CHECK(shown.back().who == large.who);
}

}  // namespace
}  // namespace platoon::launcher
