#pragma once

// Decides which of a queue's jobs starts next, and what the others tell the hosts. It does no I/O
// and reads no clock. Queues never talk to each other: each applies these rules to what the hosts
// show, and so they agree.
//
// 1. Waiting jobs have one order. A user's own go by the time of their launch. Between users, the
//    one whose earlier jobs hold fewer GPUs goes first, and then the one who has waited longer
//    since one of them started or ended. Later jobs do not count, so they cannot push an earlier
//    one back, and nor can a claim that has lost a race.
// 2. A job starts on GPUs that are free, and that no job before it wants. The first in the order
//    thus waits only for jobs that run, and there is no deadlock.
// 3. A job that waits wants the busy GPUs that suit it, and the free ones that it will need.
// 4. It leaves the free ones to others while it could not start anyway: for a host that is down, a
//    program outside Platoon, or, after kPatienceMs, a job that has run since before its turn.
//    Those jobs only get fewer, so it cannot starve.

#include <cstdint>
#include <set>
#include <span>

#include "launcher/queue/demand.hpp"

namespace platoon::launcher {

inline constexpr std::int64_t kPatienceMs = 60'000;
// A queue shows its first jobs on each host, and of the rest only those that want a further GPU.
inline constexpr std::size_t kWaitersShown = 16;

struct HostState {
  // With the claims that this queue is still making, and without its own waiting jobs.
  link::Claims claims;
  std::set<link::GpuKey> used_outside;
  // The holders that are this queue's, and whose claim is not granted yet or has been given up.
  std::set<std::string> unconfirmed;
};
using HostStates = std::map<LinkId, HostState>;

// A job of this queue that could start, or the next run of a sweep.
struct Candidate {
  link::Claimant who;
  Demand demand;
  int runs = 1;  // that wait
  int runs_started = 0;
  // `decide` keeps these up to date. The first starts as {0, when the job began to wait}.
  link::Precedence own;
  link::Precedence precedence;   // no better than that of the user's earlier jobs
  std::pair<int, int> progress;  // when its turn began: the GPUs held for sure, and `runs_started`
};

struct Decision {
  // Claim `shares` for this candidate, and then decide again.
  std::optional<std::size_t> starts;
  Shares shares;
  // If none starts: what to announce on each host.
  std::map<LinkId, std::vector<link::Waiter>> waiters;
};

// `candidates` are in the order of their launch, and `hosts` has the host of each of their offers.
Decision decide(const HostStates& hosts, std::span<Candidate* const> candidates,
                std::int64_t now_ms);

bool goes_before(const link::Waiter& waiter, const Candidate& candidate);

// Two queues that each get a part of what both want would do so again and again. So each pauses for
// a random time up to this, which must come to exceed the delay of its slowest link.
int longest_back_off_ms(int races_lost_in_a_row);

}  // namespace platoon::launcher
