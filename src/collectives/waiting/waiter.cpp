#include "collectives/waiting/waiter.hpp"

#include <sched.h>

#include <algorithm>
#include <thread>

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives {
namespace {

using namespace std::chrono_literals;

// A wait spins until kSpinTime after data last moved, and yields until kYieldTime after. A yield
// costs a system call, and a sleep costs tens of microseconds on each side. A job on several hosts
// yields without spinning: a yield is short beside the network's latency, and its "hosts" may be
// containers that share their cores unseen.
constexpr auto kSpinTime = 4us;
constexpr Clock::duration kYieldTime = 400us;
constexpr Clock::duration kLongestYieldTime = 8ms;
// An oversubscribed host yields for less time, because the scheduler keeps running a thread that
// yields if the others on its core have had more time.
constexpr Clock::duration kOversubscribedYieldTime = 100us;
// Yielding to a thread that computes loses the core for a whole time slice, whereas a sleeping
// thread gets it back on waking. A yield that takes kLostSlice counts as such a loss. While losses
// follow each other, waits stop yielding for longer and longer, up to kLongestPause.
constexpr Clock::duration kLostSlice = 1ms;
constexpr Clock::duration kLongestPause = 128ms;
constexpr auto kSpinTimeBeforeSleep = 40us;
constexpr int kChecksPerSpin = 32;
// A thread cannot sleep on a futex and a descriptor at once, so it polls at this interval when it
// needs both.
constexpr auto kShortSleep = 200us;
// How long a wait goes on after a remote rank has gone. News of an exit can overtake the rank's
// last data. A lost connection gets longer, because a better explanation usually follows it.
constexpr auto kGraceAfterExit = 500ms;
constexpr auto kGraceAfterLoss = 3s;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

bool spin(Condition& condition) {
  for (int look = 0; look < kChecksPerSpin; ++look) {
    if (condition.met()) return true;
    relax();
  }
  return false;
}

}  // namespace

Waiter::Waiter(JobHandle& job, const RankMap& rank_map, shm::HostPage& page, ucx::Network* network,
               const Tuning& tuning)
    : job_(job),
      rank_map_(rank_map),
      page_(page),
      network_(network),
      stall_warning_(tuning.stall_warning),
      stall_reporter_(rank_map, network, stall_warning_),
      yield_time_(kYieldTime) {}

void Waiter::stop_spinning() {
  spins_ = false;
  yield_time_ = kOversubscribedYieldTime;
}

void Waiter::check_health() const {
  if (page_.has_failure()) throw Error(page_.failure());
  if (job_.aborted()) throw Error("the job is stopping: " + job_.abort_reason());
  if (cancelled_) throw Error("cancelled");
}

void Waiter::wake() {
  page_.wake(rank_map_.rank());
  if (network_ != nullptr) network_->wake();
}

void Waiter::cancel() {
  cancelled_ = true;
  wake();
}

// The loop of a wait. `still` is the time since data last moved, and decides whether the loop
// spins, yields or sleeps. Before each sleep, and every kInspectionInterval, it checks for
// failures.
void Waiter::wait_slowly(Condition& condition) {
  const bool remote = condition.needs_network();
  if (spins_ && !remote && spin(condition)) return;
  Clock::time_point now = Clock::now();
  Clock::time_point last_movement = now;
  waiting_since_ = stalled_since_ = now;
  next_warning_ = now + stall_warning_;
  const Clock::duration spin_time = network_ == nullptr ? kSpinTime : Clock::duration();
  for (;; now = Clock::now()) {
    const Clock::duration still = now - last_movement;
    const bool may_yield = now >= yield_again_at_;
    const bool spinning = spins_ && still < (may_yield ? spin_time : kSpinTimeBeforeSleep);
    const bool idle = may_yield ? still >= yield_time_ : !spinning;
    const bool due = now >= next_inspection_;
    const bool moved = advance(remote || idle || due);
    if (condition.met()) return;
    if (moved) last_movement = now;
    if (due || (idle && !moved)) inspect(condition, last_movement);
    if (moved) continue;
    if (idle) {
      sleep(condition);
      adapt_yield_time(Clock::now() - last_movement);
    } else if (!spinning) {
      yield();
    } else if (!remote && spin(condition)) {
      return;
    }
  }
}

void Waiter::yield() {
  const Clock::time_point before = Clock::now();
  ::sched_yield();
  const Clock::time_point after = Clock::now();
  if (after - before < kLostSlice) return;
  const bool again = before - yield_again_at_ < kLostSlice + yield_pause_ / 8;
  yield_pause_ = again ? std::min(2 * yield_pause_ + kLostSlice, kLongestPause) : Clock::duration();
  yield_again_at_ = after + yield_pause_;
}

// Yields for longer while sleeps turn out short. A hypervisor may run a woken virtual core on the
// same real core as its waker. Each rank then runs only when the other sleeps, and wakes it on that
// core again. Staying awake for longer makes the hypervisor move the two apart.
void Waiter::adapt_yield_time(Clock::duration waited) {
  if (!spins_) return;
  const bool short_wait = waited < 3 * kLongestYieldTime;
  yield_time_ = short_wait ? std::min(2 * yield_time_, kLongestYieldTime) : kYieldTime;
}

bool Waiter::advance(bool network_too) {
  const bool arrived =
      network_ != nullptr && (network_too || background_->needs_network()) && network_->progress();
  if (!background_->advance()) return arrived;
  stalled_since_ = Clock::now();
  next_warning_ = stalled_since_ + stall_warning_;
  return true;
}

std::vector<int> Waiter::missing(Condition& condition) {
  std::vector<int> ranks = background_->missing();
  for (const int rank : condition.missing()) {
    if (std::count(ranks.begin(), ranks.end(), rank) == 0) ranks.push_back(rank);
  }
  return ranks;
}

// Throws if the wait can never end or is interrupted, and reports it if it has lasted too long.
void Waiter::inspect(Condition& condition, Clock::time_point last_movement) {
  read_control_messages();
  check_health();
  const std::vector<int> awaited = missing(condition);
  for (const int rank : awaited) check_presence(rank, condition, last_movement);

  const Clock::time_point now = Clock::now();
  if (now >= next_warning_ && !awaited.empty()) {
    next_warning_ = now + stall_warning_;
    stall_reporter_.start(group_state_, awaited, now - stalled_since_);
  }
  if (const Clock::duration timeout = timeout_;
      group_state_ != nullptr && now - waiting_since_ >= timeout) {
    stall_reporter_.expire(*group_state_, condition.missing(), timeout);
  }
  stall_reporter_.conclude_if_due(group_state_);
  if (now >= next_inspection_) {
    next_inspection_ = now + kInspectionInterval;
    try {
      if (interrupt_check_ != nullptr && *interrupt_check_) (*interrupt_check_)();
    } catch (...) {
      throw Interruption{std::current_exception()};
    }
  }
}

void Waiter::read_control_messages() {
  if (network_ == nullptr) return;
  while (const auto message = network_->take_control()) {
    if (message->subject == ucx::ControlMessage::Subject::failure) throw Error(message->text);
    stall_reporter_.handle(group_state_, *message);
  }
}

// Throws if `rank`, which the wait needs, has ended or cannot be reached.
void Waiter::check_presence(int rank, Condition& condition, Clock::time_point last_movement) {
  const bool ended = job_.has_ended(rank);
  if (rank_map_.is_local(rank)) {
    if (!ended) return;
    // The rank may have done its part, or reported a failure, just before it ended.
    if (advance(false)) return;
    check_health();
    const std::vector<int> awaited = missing(condition);
    if (std::count(awaited.begin(), awaited.end(), rank) == 0) return;
  } else {
    const char* loss = network_->loss_of(rank);
    if (!ended && loss == nullptr) return;
    const Clock::time_point now = Clock::now();
    const Clock::time_point noticed = gone_since_.try_emplace(rank, now).first->second;
    if (now - std::max(noticed, last_movement) < (ended ? kGraceAfterExit : kGraceAfterLoss))
      return;
    if (!ended) {
      throw Error(fmt::format("{} has no connection to {} ({}). Check the network between them",
                              rank_map_.describe(rank_map_.rank()), rank_map_.describe(rank),
                              loss));
    }
  }
  throw Error(fmt::format("{} has exited without taking part. Every rank must make the same calls",
                          rank_map_.describe(rank)));
}

void Waiter::sleep(Condition& condition) {
  if (condition.needs_polling()) return std::this_thread::sleep_for(kShortSleep);
  const std::vector<int> awaited = missing(condition);
  const auto is_local = [this](int rank) { return rank_map_.is_local(rank); };
  const bool local = std::any_of(awaited.begin(), awaited.end(), is_local);
  const bool remote = !std::all_of(awaited.begin(), awaited.end(), is_local);
  if (remote) {
    if (local) return network_->sleep(kShortSleep);
    return network_->sleep(kInspectionInterval);
  }
  if (!local) return;
  // A collective needs every missing rank, so it is enough to wake for the first of them.
  page_.arm(background_->missing().empty() ? awaited.front() : shm::HostPage::kAnyone);
  if (!advance(false) && !condition.met() && missing(condition) == awaited && !cancelled_ &&
      !page_.has_failure()) {
    page_.sleep(kInspectionInterval);
  }
  page_.disarm();
}

}  // namespace platoon::collectives
