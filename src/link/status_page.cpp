#include "link/status_page.hpp"

#include <atomic>
#include <cstring>

namespace platoon::link {

struct alignas(64) StatusPage::Header {
  std::atomic<std::uint32_t> aborted;
  char reason[1020];  // written before `aborted`, and never again
};

// A cache line each, since every worker writes its own at every operation.
struct alignas(64) StatusPage::RankCounters {
  std::atomic<std::uint64_t> operations;
  std::atomic<std::uint64_t> collectives;
  std::atomic<std::uint64_t> operation[2];
};

std::size_t StatusPage::size_for(int local_size, int world_size) {
  return sizeof(Header) + local_size * sizeof(RankCounters) + world_size;
}

StatusPage::StatusPage(int fd, int local_size, int world_size)
    : mapping_(fd, size_for(local_size, world_size)),
      world_size_(world_size),
      header_(reinterpret_cast<Header*>(mapping_.data())),
      progress_(reinterpret_cast<RankCounters*>(header_ + 1)),
      ended_(reinterpret_cast<std::uint8_t*>(progress_ + local_size)) {}

void StatusPage::abort(std::string_view reason) {
  if (aborted()) return;
  reason.copy(header_->reason, sizeof header_->reason);
  header_->aborted.store(1, std::memory_order_release);
}

bool StatusPage::aborted() const { return header_->aborted.load(std::memory_order_acquire) != 0; }

std::string StatusPage::abort_reason() const {
  return {header_->reason, ::strnlen(header_->reason, sizeof header_->reason)};
}

void StatusPage::mark_ended(int rank) {
  if (rank < 0 || rank >= world_size_) return;
  std::atomic_ref(ended_[rank]).store(1, std::memory_order_release);
}

bool StatusPage::has_ended(int rank) const {
  return rank >= 0 && rank < world_size_ &&
         std::atomic_ref(ended_[rank]).load(std::memory_order_acquire) != 0;
}

void StatusPage::set_progress(int local_rank, std::uint64_t operations) {
  progress_[local_rank].operations.store(operations, std::memory_order_relaxed);
}

std::uint64_t StatusPage::progress(int local_rank) const {
  return progress_[local_rank].operations.load(std::memory_order_relaxed);
}

void StatusPage::enter_collective(int local_rank) {
  progress_[local_rank].collectives.store(collectives(local_rank) + 1, std::memory_order_relaxed);
}

std::uint64_t StatusPage::collectives(int local_rank) const {
  return progress_[local_rank].collectives.load(std::memory_order_relaxed);
}

void StatusPage::set_operation(int local_rank, std::string_view name) {
  std::uint64_t words[2] = {};
  name.copy(reinterpret_cast<char*>(words), sizeof words);
  for (const int i : {0, 1}) {
    progress_[local_rank].operation[i].store(words[i], std::memory_order_relaxed);
  }
}

std::string StatusPage::operation(int local_rank) const {
  const auto& stored = progress_[local_rank].operation;
  const std::uint64_t words[] = {stored[0].load(std::memory_order_relaxed),
                                 stored[1].load(std::memory_order_relaxed)};
  const char* name = reinterpret_cast<const char*>(words);
  return {name, ::strnlen(name, sizeof words)};
}

}  // namespace platoon::link
