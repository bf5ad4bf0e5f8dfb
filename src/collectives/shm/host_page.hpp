#pragma once

// The shared memory that all workers of a host use, whatever their groups. It holds a "doorbell"
// for each worker, which is a futex that the worker sleeps on, and the first failure on the host.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "collectives/common/job_handle.hpp"
#include "collectives/common/rank_map.hpp"
#include "collectives/common/tuning.hpp"

namespace platoon::collectives::shm {

// All ranks here are global ranks of this host.
class HostPage {
 public:
  static constexpr int kAnyone = -1;

  HostPage(JobHandle& job, const RankMap& rank_map);

  // A worker that wants to sleep arms its doorbell, checks its condition once more, and only then
  // sleeps. A worker that changes the condition does so first, and then rings. Both use
  // sequentially consistent accesses, so at least one sees what the other did. Only the rings of
  // rank `waker` wake the sleeper, unless that is kAnyone.
  void arm(int waker);
  void disarm();
  void sleep(std::chrono::microseconds timeout);
  void ring(int rank) {
    const std::uint32_t armed_for = doorbell(rank).load();
    if (armed_for == code_of(rank_map_.rank()) || armed_for == code_of(kAnyone)) wake(rank);
  }
  // Wakes a rank regardless of which waker it named.
  void wake(int rank);

  // Records the failure and wakes all workers. Only the first report is kept.
  void report_failure(std::string_view cause);
  bool has_failure() const { return header_->failure_state.load() == kReported; }
  std::string failure() const { return header_->failure; }

  // Whether the workers outnumber the cores that they can keep busy. It is valid once all have
  // joined.
  bool is_oversubscribed() const;

 private:
  enum : std::uint32_t { kHealthy, kReporting, kReported };
  struct alignas(kCacheLine) HostPageHeader {
    std::atomic<std::uint32_t> failure_state;
    char failure[2044];
    // A bit for each CPU that any worker may run on.
    std::atomic<std::uint64_t> cpus[16];
  };
  struct alignas(kCacheLine) Doorbell {
    std::atomic<std::uint32_t> armed_for;
  };

  // The value of an armed doorbell. It is never zero, which means that the doorbell is not armed.
  static std::uint32_t code_of(int waker) { return waker + 2; }
  std::atomic<std::uint32_t>& doorbell(int rank) {
    return doorbells_[rank_map_.local_rank(rank)].armed_for;
  }

  const RankMap& rank_map_;
  Mapping memory_;
  HostPageHeader* header_;
  Doorbell* doorbells_;
};

}  // namespace platoon::collectives::shm
