#include "agent/workers/host_gauges.hpp"

#include <sys/statvfs.h>

#include <cstdlib>
#include <string_view>

namespace platoon::agent {
namespace {

// Longer than a large process takes to give its memory back.
constexpr std::chrono::seconds kGaugeInterval{15};

// Includes the kills for a control group's limit. 0 if the kernel does not tell.
std::uint64_t count_oom_kills() {
  constexpr std::string_view kField = "\noom_kill ";
  const std::string counters = read_file_or_empty("/proc/vmstat", 1 << 16);
  const std::size_t found = counters.find(kField);
  if (found == std::string::npos) return 0;
  return std::strtoull(counters.c_str() + found + kField.size(), nullptr, 10);
}

}  // namespace

HostGauges::HostGauges(EventLoop& loop)
    : older_oom_kills_(count_oom_kills()), newer_oom_kills_(older_oom_kills_), timer_(loop) {
  sample();
}

void HostGauges::sample() {
  timer_.start(kGaugeInterval, [this] {
    older_oom_kills_ = std::exchange(newer_oom_kills_, count_oom_kills());
    sample();
  });
}

link::Circumstances HostGauges::read() const {
  link::Circumstances seen{.out_of_memory = count_oom_kills() > older_oom_kills_};
  if (struct statvfs shm{}; ::statvfs("/dev/shm", &shm) == 0) {
    seen.shm_size = shm.f_blocks * shm.f_frsize;
    seen.shm_used = (shm.f_blocks - shm.f_bfree) * shm.f_frsize;
  }
  return seen;
}

}  // namespace platoon::agent
