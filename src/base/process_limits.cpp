#include "base/process_limits.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/fd.hpp"
#include "base/process.hpp"

namespace platoon {
namespace {

constexpr LimitKind kLimitKinds[] = {
    {RLIMIT_CORE, 'c', 1024, "core", "Max core file size"},
    {RLIMIT_DATA, 'd', 1024, "data", "Max data size"},
    {RLIMIT_NICE, 'e', 1, "nice", "Max nice priority"},
    {RLIMIT_FSIZE, 'f', 1024, "fsize", "Max file size"},
    {RLIMIT_SIGPENDING, 'i', 1, "sigpending", "Max pending signals"},
    {RLIMIT_MEMLOCK, 'l', 1024, "memlock", "Max locked memory"},
    {RLIMIT_RSS, 'm', 1024, "rss", "Max resident set"},
    {RLIMIT_NOFILE, 'n', 1, "nofile", "Max open files"},
    {RLIMIT_MSGQUEUE, 'q', 1, "msgqueue", "Max msgqueue size"},
    {RLIMIT_RTPRIO, 'r', 1, "rtprio", "Max realtime priority"},
    {RLIMIT_STACK, 's', 1024, "stack", "Max stack size"},
    {RLIMIT_CPU, 't', 1, "cpu", "Max cpu time"},
    {RLIMIT_NPROC, 'u', 1, "nproc", "Max processes"},
    {RLIMIT_AS, 'v', 1024, "as", "Max address space"},
    {RLIMIT_LOCKS, 'x', 1, "locks", "Max file locks"},
};

// The C library has no names for these.
constexpr int kIoPriorityOfProcess = 1;
constexpr int kIoClassShift = 13;

// The system call cannot read the mask without changing it, which other threads would see.
std::optional<std::uint32_t> own_file_mask() {
  constexpr std::string_view kField = "\nUmask:";
  const std::string status = read_file_or_empty("/proc/self/status", 4096);
  const std::size_t found = status.find(kField);
  if (found == std::string::npos) return std::nullopt;
  return std::strtoul(status.c_str() + found + kField.size(), nullptr, 8);
}

}  // namespace

std::span<const LimitKind> limit_kinds() { return kLimitKinds; }

ProcessLimits own_limits() {
  ProcessLimits limits{.file_mask = own_file_mask()};
  for (const LimitKind& kind : kLimitKinds) {
    if (rlimit now{}; ::getrlimit(kind.resource, &now) == 0) {
      limits.soft[kind.resource] = now.rlim_cur;
    }
  }
  limits.soft[RLIMIT_NOFILE] = inherited_open_files();
  errno = 0;
  if (const int niceness = ::getpriority(PRIO_PROCESS, 0); niceness != 0 && errno == 0) {
    limits.niceness = niceness;
  }
  const auto io_priority = static_cast<int>(::syscall(SYS_ioprio_get, kIoPriorityOfProcess, 0));
  if (io_priority >> kIoClassShift > 0) limits.io_priority = io_priority;
  const int policy = ::sched_getscheduler(0);
  if (policy == SCHED_BATCH || policy == SCHED_IDLE) limits.cpu_policy = policy;
  return limits;
}

void take_limits(const ProcessLimits& limits) {
  if (limits.file_mask) ::umask(*limits.file_mask);
  if (limits.niceness) ::setpriority(PRIO_PROCESS, 0, *limits.niceness);
  if (limits.io_priority) ::syscall(SYS_ioprio_set, kIoPriorityOfProcess, 0, *limits.io_priority);
  if (const sched_param none{}; limits.cpu_policy) {
    ::sched_setscheduler(0, *limits.cpu_policy, &none);
  }
  for (const auto& [resource, soft] : limits.soft) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = std::min<rlim_t>(soft, limit.rlim_max);
    ::setrlimit(resource, &limit);
  }
}

}  // namespace platoon
