#include "collectives/in_host/slot_exchange.hpp"

#include <fmt/core.h>

#include "collectives/in_host/copier.hpp"

namespace platoon::collectives {
namespace {

// Prefetching more than this delays the current round's reads by as much as it gains.
constexpr std::size_t kMaxPrefetchBytes = 2048;

// Starts taking ownership of these cache lines from the cores that read them last.
#if defined(__x86_64__)
[[gnu::target("prfchw"), gnu::noinline]]
#endif
void prefetch_for_write(const std::byte* data, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(data + at, 1);
  // GCC deletes a call to a function that only prefetches.
  asm volatile("");
}

}  // namespace

SlotExchange::SlotExchange(EngineContext& context, const GroupState& group_state,
                           std::vector<int> members, std::size_t slot_bytes)
    : context_(context),
      group_state_(group_state),
      members_(std::move(members)),
      rank_(index_of(context.rank_map.rank(), members_)),
      slot_stride_(kCacheLine + slot_bytes),
      area_bytes_(round_up(kCacheLine + kSlots * slot_stride_, 4096)) {
  // The groups made by one split share a number, so the key also holds the first member.
  const std::string key = fmt::format("board/{}/{}", group_state.group, members_.front());
  const std::size_t bytes = area_bytes_ * members_.size();
  memory_ = Mapping(context.job->shared_memory(key, bytes, size()).get(), bytes);
}

std::byte* SlotExchange::open(std::size_t bytes) {
  ++round_;
  open_bytes_ = bytes;
  open_offset_ = sizeof(SlotHeader) + bytes <= kCacheLine ? sizeof(SlotHeader) : kCacheLine;
  return slot(rank_, round_) + open_offset_;
}

void SlotExchange::post(bool offer) {
  SlotHeader& mine = header(rank_, round_);
  mine.signature = posted_[round_ % kSlots] = group_state_.signature;
  mine.offer = offer;
  mine.round.store(round_);
  for (const int member : members_) context_.page.ring(member);
  // Prefetch the next slot, since the next round is likely to be as large. Its header is left
  // alone, because the other members will poll it.
  if (open_offset_ == kCacheLine && open_bytes_ < Copier::kMinStreamedBytes) {
    prefetch_for_write(slot(rank_, round_ + 1) + kCacheLine,
                       std::min(open_bytes_, kMaxPrefetchBytes));
  }
}

int SlotExchange::await() {
  check_through(round_);
  awaited_offset_ = open_offset_;
  return offers_;
}

void SlotExchange::check_through(std::uint32_t round) {
  for (; checked_ != round; ++checked_) {
    next_member_ = 0;
    offers_ = 0;
    context_.waiter.wait(*this);
  }
}

bool SlotExchange::met() {
  const std::uint32_t round = checked_ + 1;
  for (; next_member_ < size(); ++next_member_) {
    if (next_member_ == rank_) continue;
    const SlotHeader& theirs = header(next_member_, round);
    if (theirs.round.load() != round) return false;
    const Signature& mine = posted_[round % kSlots];
    if (theirs.signature != mine) {
      throw_mismatch(context_.rank_map, mine, members_[next_member_], theirs.signature);
    }
    offers_ += static_cast<int>(theirs.offer);
  }
  return true;
}

std::vector<int> SlotExchange::missing() {
  const std::uint32_t round = checked_ + 1;
  std::vector<int> ranks;
  for (int member = next_member_; member < size(); ++member) {
    if (header(member, round).round.load() != round) ranks.push_back(members_[member]);
  }
  return ranks;
}

void SlotExchange::mark_arrival() {
  arrival(rank_).store(group_state_.operation, std::memory_order_relaxed);
}

std::vector<int> SlotExchange::absent() const {
  std::vector<int> ranks;
  for (int member = 0; member < size(); ++member) {
    if (arrival(member).load() < group_state_.operation) ranks.push_back(members_[member]);
  }
  return ranks;
}

bool SlotExchange::claim_report(Clock::duration gap) {
  Clock::rep last = last_report().load();
  const Clock::rep now = Clock::now().time_since_epoch().count();
  return now - last >= gap.count() && last_report().compare_exchange_strong(last, now);
}

}  // namespace platoon::collectives
