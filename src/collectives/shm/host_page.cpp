#include "collectives/shm/host_page.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <ctime>

namespace platoon::collectives::shm {

HostPage::HostPage(JobHandle& job, const RankMap& rank_map) : rank_map_(rank_map) {
  const std::size_t bytes = sizeof(HostPageHeader) + rank_map.local_size() * sizeof(Doorbell);
  memory_ = Mapping(job.shared_memory("host", bytes, rank_map.local_participants()).get(), bytes);
  header_ = reinterpret_cast<HostPageHeader*>(memory_.data());
  doorbells_ = reinterpret_cast<Doorbell*>(header_ + 1);

  cpu_set_t allowed;
  const bool known = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  for (std::size_t core = 0; core < 64 * std::size(header_->cores); ++core) {
    if (!known || CPU_ISSET(core, &allowed)) {
      header_->cores[core / 64] |= std::uint64_t{1} << (core % 64);
    }
  }
}

void HostPage::arm(int waker) { doorbell(rank_map_.rank()).store(code_of(waker)); }

void HostPage::disarm() { doorbell(rank_map_.rank()).store(0); }

void HostPage::sleep(std::chrono::microseconds timeout) {
  std::atomic<std::uint32_t>& word = doorbell(rank_map_.rank());
  const timespec limit{timeout.count() / 1'000'000, timeout.count() % 1'000'000 * 1000};
  if (const std::uint32_t armed_for = word.load(); armed_for != 0) {
    ::syscall(SYS_futex, &word, FUTEX_WAIT, armed_for, &limit, nullptr, 0);
  }
}

void HostPage::wake(int rank) {
  std::atomic<std::uint32_t>& word = doorbell(rank);
  if (word.exchange(0) != 0) ::syscall(SYS_futex, &word, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void HostPage::report_failure(std::string_view cause) {
  std::uint32_t expected = kHealthy;
  if (!header_->failure_state.compare_exchange_strong(expected, kReporting)) return;
  cause.copy(header_->failure, sizeof header_->failure - 1);
  header_->failure_state.store(kReported);
  const int first = rank_map_.rank() - rank_map_.local_rank(rank_map_.rank());
  for (int i = 0; i < rank_map_.local_size(); ++i) wake(first + i);
}

bool HostPage::is_oversubscribed() const {
  int cores = 0;
  for (const auto& word : header_->cores) cores += std::popcount(word.load());
  return rank_map_.local_size() > cores;
}

}  // namespace platoon::collectives::shm
