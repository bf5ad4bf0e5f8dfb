#include "agent/workers/exit_causes.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <string_view>

#include "base/fd.hpp"

namespace platoon::agent {
namespace {

constexpr std::size_t kMaxErrorFileBytes = std::size_t{256} << 10;

// Longer than a large process takes to exit after an OOM kill.
constexpr std::chrono::seconds kOomSampleInterval{15};

// Includes the kills for a control group's limit. 0 if the kernel does not tell.
std::uint64_t count_oom_kills() {
  constexpr std::string_view kField = "\noom_kill ";
  const std::string counters = read_file_or_empty("/proc/vmstat", 1 << 16);
  const std::size_t found = counters.find(kField);
  if (found == std::string::npos) return 0;
  return std::strtoull(counters.c_str() + found + kField.size(), nullptr, 10);
}

}  // namespace

ErrorFiles::~ErrorFiles() {
  for (const auto& [rank, path] : paths_) ::unlink(path.c_str());
}

void ErrorFiles::name_for(int rank, Environment& environment) {
  std::string folder = value_of(environment, "TMPDIR");
  if (!folder.starts_with('/')) folder = "/tmp";
  if (::access(folder.c_str(), W_OK | X_OK) != 0) return;
  environment["TORCHELASTIC_ERROR_FILE"] = paths_[rank] =
      folder + "/platoon-error-" + random_id(16) + ".json";
}

link::RecordedError ErrorFiles::take(int rank) {
  using namespace std::chrono;
  const auto entry = paths_.extract(rank);
  struct stat info {};
  if (!entry || ::lstat(entry.mapped().c_str(), &info) != 0) return {};
  link::RecordedError error;
  // Reading a pipe would block the agent.
  if (S_ISREG(info.st_mode)) error.json = read_file_or_empty(entry.mapped(), kMaxErrorFileBytes);
  ::unlink(entry.mapped().c_str());
  const auto written = seconds(info.st_mtim.tv_sec) + nanoseconds(info.st_mtim.tv_nsec);
  error.age_ms =
      duration_cast<milliseconds>(system_clock::now().time_since_epoch() - written).count();
  return error;
}

ResourceMonitor::ResourceMonitor(EventLoop& loop)
    : older_oom_kills_(count_oom_kills()), newer_oom_kills_(older_oom_kills_), timer_(loop) {
  sample();
}

void ResourceMonitor::sample() {
  timer_.start(kOomSampleInterval, [this] {
    older_oom_kills_ = std::exchange(newer_oom_kills_, count_oom_kills());
    sample();
  });
}

link::ExitContext ResourceMonitor::read() const {
  link::ExitContext seen{.out_of_memory = count_oom_kills() > older_oom_kills_};
  if (struct statvfs shm{}; ::statvfs("/dev/shm", &shm) == 0) {
    seen.shm_size = shm.f_blocks * shm.f_frsize;
    seen.shm_used = (shm.f_blocks - shm.f_bfree) * shm.f_frsize;
  }
  return seen;
}

}  // namespace platoon::agent
