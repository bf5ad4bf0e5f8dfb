#pragma once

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

// What all the workers of a host share, whatever their groups: a doorbell each to sleep on, and the
// first failure that any of them met. Ranks are global ranks of this host.
class HostPage {
 public:
  static constexpr int kAnyone = -1;

  HostPage(JobHandle& job, const RankMap& rank_map);

  // A sleeper arms its doorbell, looks once more at what it waits for, and only then sleeps. A
  // waker makes its change and then rings. Both sides use sequentially consistent accesses, so at
  // least one sees the other. Naming the `waker` spares the sleeper everyone else's rings.
  void arm(int waker);
  void disarm();
  void sleep(std::chrono::microseconds timeout);
  void ring(int rank) {
    const std::uint32_t armed_for = doorbell(rank).load();
    if (armed_for == code_of(rank_map_.rank()) || armed_for == code_of(kAnyone)) wake(rank);
  }
  // Wakes a rank whoever it waits for.
  void wake(int rank);

  // The first report stands.
  void report_failure(std::string_view cause);
  bool has_failure() const { return header_->failure_state.load() == kReported; }
  std::string failure() const { return header_->failure; }

  // Whether the workers outnumber the cores that they may run on. Valid once all have joined.
  bool is_oversubscribed() const;

 private:
  enum : std::uint32_t { kHealthy, kReporting, kReported };
  struct alignas(kCacheLine) HostPageHeader {
    std::atomic<std::uint32_t> failure_state;
    char failure[2044];
    std::atomic<std::uint64_t> cores[16];
  };
  struct alignas(kCacheLine) Doorbell {
    std::atomic<std::uint32_t> armed_for;
  };

  // Zero is a doorbell that is not armed.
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
