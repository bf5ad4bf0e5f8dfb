#pragma once

// The shared memory through which a group's members on one host exchange data and compare their
// calls.
//
// Members work in numbered rounds. In each round, every member writes its signature and some data
// to a slot of its own (its "outbox"), posts the slot, and may then read the others' slots (its
// "inboxes") until it posts again. Every member checks every signature of every round.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/fd.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// A member that needs no data from a round does not wait for it, but does check the round before. A
// member that posts round r has therefore seen all others post round r - 2, by which time they had
// finished reading round r - 4. So four slots per member are enough, without any acknowledgement.
class SlotExchange final : Condition {
 public:
  // `members` are global ranks of this host, including this worker's.
  SlotExchange(EngineContext& context, const GroupState& group_state, std::vector<int> members,
               std::size_t slot_bytes);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  int global_rank(int member) const { return members_[member]; }

  // Starts a round and returns this member's outbox. All members give the same `bytes`.
  std::byte* open(std::size_t bytes);
  // Publishes the outbox. An "offer" is a post that holds the location of the data instead of the
  // data; see DirectAlgorithms.
  void post(bool offer = false);
  // Waits for the round just posted, and returns how many other members made an offer in it.
  int await();
  // Checks the round before the one just posted. It is for a member that reads nothing in this
  // round.
  void await_previous() { check_through(round_ - 1); }
  // Returns what a member posted in the round that was last awaited.
  const std::byte* inbox(int member) const { return slot(member, checked_) + awaited_offset_; }

  // Records that this member has reached the group's current collective.
  void mark_arrival();
  // Returns the global ranks of the members that have not reached it.
  std::vector<int> absent() const;
  // Claims the right to report a long wait. Returns false if a member claimed it less than `gap`
  // ago.
  bool claim_report(Clock::duration gap);

 private:
  static constexpr std::uint32_t kSlots = 4;
  // Heads each slot. Small data follows in the same cache line, so that one transfer between cores
  // brings both.
  struct SlotHeader {
    std::atomic<std::uint32_t> round;
    std::uint32_t offer;
    Signature signature;
  };

  bool met() override;
  std::vector<int> missing() override;
  void check_through(std::uint32_t round);

  // A member's area is one cache line, with the number of the last collective that it reached,
  // followed by its slots.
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
  // The first member's first cache line also holds the time of the last report of a long wait.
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

  // The last round that this member opened, and the last that it has checked. Round numbers wrap
  // around, so they are only compared for equality.
  std::uint32_t round_ = 0;
  std::uint32_t checked_ = 0;
  std::array<Signature, kSlots> posted_;
  std::size_t open_bytes_ = 0;
  std::size_t open_offset_ = 0;
  std::size_t awaited_offset_ = 0;
  // How far the check of the round after `checked_` has got.
  int next_member_ = 0;
  int offers_ = 0;
};

}  // namespace platoon::collectives
