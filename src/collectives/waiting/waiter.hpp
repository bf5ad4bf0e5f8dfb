#pragma once

// The one place where a rank waits for others. A wait spins, then yields, then sleeps. It throws
// when the job is aborted, a peer has failed, or a rank that it needs has gone.

#include <atomic>
#include <exception>
#include <functional>
#include <map>
#include <vector>

#include "collectives/common/job_handle.hpp"
#include "collectives/common/rank_map.hpp"
#include "collectives/common/tuning.hpp"
#include "collectives/shm/host_page.hpp"
#include "collectives/ucx/network.hpp"
#include "collectives/waiting/stall_reporter.hpp"

namespace platoon::collectives {

// What a wait is for: something that other ranks will bring about.
class Condition {
 public:
  virtual bool met() = 0;
  // Returns the global ranks that the condition still depends on.
  virtual std::vector<int> missing() = 0;
  virtual bool needs_network() const { return false; }
  // Whether the condition depends on the GPU, which cannot wake a sleeping thread.
  virtual bool needs_polling() const { return false; }

 protected:
  ~Condition() = default;
};

// Work that every wait keeps moving. Transfers implements it for sends and receives.
class Background {
 public:
  // Returns whether anything moved.
  virtual bool advance() = 0;
  virtual std::vector<int> missing() = 0;
  virtual bool needs_network() const = 0;

 protected:
  ~Background() = default;
};

// Carries what the user's interrupt check threw.
struct Interruption {
  std::exception_ptr thrown;
};

class Waiter {
 public:
  // `network` is null where the job has one host.
  Waiter(JobHandle& job, const RankMap& rank_map, shm::HostPage& page, ucx::Network* network,
         const Tuning& tuning);

  void wait(Condition& condition) {
    if (!condition.met()) wait_slowly(condition);
  }
  // Throws if there is news of a failure in this host's shared memory.
  void check_health() const;

  void set_background(Background* background) { background_ = background; }
  void set_group_state(const GroupState* group_state) { group_state_ = group_state; }
  // The check is null while the library's own thread is the one that waits.
  void set_interrupt_check(const std::function<void()>* check) { interrupt_check_ = check; }
  // For a host with more workers than cores, where spinning only delays a peer that needs this
  // core.
  void stop_spinning();

  // Any thread may call these three. The timeout limits each wait within a collective. After
  // `cancel`, every wait throws.
  void set_timeout(Clock::duration timeout) { timeout_ = timeout; }
  void wake();
  void cancel();

 private:
  void wait_slowly(Condition& condition);
  void yield();
  void adapt_yield_time(Clock::duration waited);
  bool advance(bool network_too);
  std::vector<int> missing(Condition& condition);
  void inspect(Condition& condition, Clock::time_point last_movement);
  void read_control_messages();
  void check_presence(int rank, Condition& condition, Clock::time_point last_movement);
  void sleep(Condition& condition);

  JobHandle& job_;
  const RankMap& rank_map_;
  shm::HostPage& page_;
  ucx::Network* network_;
  const Clock::duration stall_warning_;
  StallReporter stall_reporter_;
  Background* background_ = nullptr;
  const GroupState* group_state_ = nullptr;
  const std::function<void()>* interrupt_check_ = nullptr;
  bool spins_ = true;
  std::atomic<bool> cancelled_ = false;
  std::atomic<Clock::duration> timeout_ = Clock::duration::max();
  Clock::duration yield_time_;
  Clock::duration yield_pause_{};
  Clock::time_point yield_again_at_;
  Clock::time_point next_inspection_;
  Clock::time_point next_warning_;
  Clock::time_point waiting_since_;
  // Unlike `waiting_since_`, this is reset whenever a send or a receive makes progress.
  Clock::time_point stalled_since_;
  // When each rank of another host was first seen to have gone.
  std::map<int, Clock::time_point> gone_since_;
};

// How often a wait checks for events that cannot wake it: an abort, an exit or an interrupt.
inline constexpr auto kInspectionInterval = std::chrono::milliseconds(25);

}  // namespace platoon::collectives
