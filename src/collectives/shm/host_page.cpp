#include "collectives/shm/host_page.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <vector>

#include "base/cores.hpp"

namespace platoon::collectives::shm {

HostPage::HostPage(JobHandle& job, const RankMap& rank_map) : rank_map_(rank_map) {
  const std::size_t bytes = sizeof(HostPageHeader) + rank_map.local_size() * sizeof(Doorbell);
  memory_ = Mapping(job.shared_memory("host", bytes, rank_map.local_participants()).get(), bytes);
  header_ = reinterpret_cast<HostPageHeader*>(memory_.data());
  doorbells_ = reinterpret_cast<Doorbell*>(header_ + 1);

  for (const std::size_t cpu : own_cpus()) {
    if (cpu / 64 < std::size(header_->cpus))
      header_->cpus[cpu / 64] |= std::uint64_t{1} << (cpu % 64);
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
  if (rank_map_.local_size() == 1) return false;
  std::vector<int> cpus;
  for (int cpu = 0; cpu < 64 * std::ssize(header_->cpus); ++cpu) {
    if ((header_->cpus[cpu / 64] >> (cpu % 64) & 1) != 0) cpus.push_back(cpu);
  }
  return rank_map_.local_size() > count_cores(cpus).usable;
}

}  // namespace platoon::collectives::shm
