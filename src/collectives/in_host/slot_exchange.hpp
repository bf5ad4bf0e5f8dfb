#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/fd.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// Where the members of a group on one host exchange data, in numbered rounds. In each round every
// member posts to a slot that only it writes: its signature, and data for the others to read until
// they post again. Every member checks every signature of every round.
//
// A member that needs no data from a round need not wait for it, but does check the one before.
// So whoever posts round r has seen all others post r - 2, by when they were done with r - 4, and
// four slots a member are enough without any acknowledgement.
class SlotExchange final : Condition {
 public:
  // `members` are global ranks of this host, this worker's among them.
  SlotExchange(EngineContext& context, const GroupState& group_state, std::vector<int> members,
               std::size_t slot_bytes);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  int global_rank(int member) const { return members_[member]; }

  // Starts a round and returns this member's outbox. All members give the same `bytes`.
  std::byte* open(std::size_t bytes);
  // An offer is a post that holds the addresses of data, not the data.
  void post(bool offer = false);
  // Waits for the round just posted, and returns how many other members made an offer in it.
  int await();
  void await_previous() { check_through(round_ - 1); }
  // A member's outbox in the round last awaited.
  const std::byte* inbox(int member) const { return slot(member, checked_) + awaited_offset_; }

  void mark_arrival();
  std::vector<int> absent() const;
  // Takes the turn to report a long wait, unless a member took it less than `gap` ago.
  bool claim_report(Clock::duration gap);

 private:
  static constexpr std::uint32_t kSlots = 4;
  // Small data follows in the same cache line, so that one transfer between cores brings it all.
  struct SlotHeader {
    std::atomic<std::uint32_t> round;
    std::uint32_t offer;
    Signature signature;
  };

  bool met() override;
  std::vector<int> missing() override;
  void check_through(std::uint32_t round);

  // A member's area starts with a line that holds the number of the last operation it reached.
  std::byte* area(int member) const { return memory_.data() + member * area_bytes_; }
  std::byte* slot(int member, std::uint32_t round) const {
    return area(member) + kCacheLine + round % kSlots * slot_stride_;
  }
  SlotHeader& header(int member, std::uint32_t round) const {
    return *reinterpret_cast<SlotHeader*>(slot(member, round));
  }
  std::atomic<std::uint64_t>& arrival(int member) const {
    return *reinterpret_cast<std::atomic<std::uint64_t>*>(area(member));
  }
  // The first member's line also holds the time of the last report.
  std::atomic<Clock::rep>& last_report() const {
    return *reinterpret_cast<std::atomic<Clock::rep>*>(area(0) + sizeof(std::uint64_t));
  }

  EngineContext& context_;
  const GroupState& group_state_;
  const std::vector<int> members_;
  const int rank_;
  const std::size_t slot_stride_;
  const std::size_t area_bytes_;
  Mapping memory_;

  // Rounds wrap around, so they are only compared for equality.
  std::uint32_t round_ = 0;
  std::uint32_t checked_ = 0;
  std::array<Signature, kSlots> posted_;
  std::size_t open_bytes_ = 0;
  std::size_t open_offset_ = 0;
  std::size_t awaited_offset_ = 0;
  // Progress through the round after `checked_`.
  int next_member_ = 0;
  int offers_ = 0;
};

}  // namespace platoon::collectives
