#pragma once

// The limits, file mask and priorities that a child inherits from a shell, and that a login on
// another host does not.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>

namespace platoon {

// What is absent stays as the parent has it.
struct ProcessLimits {
  std::map<int, std::uint64_t> soft;  // by RLIMIT_ number
  std::optional<std::uint32_t> file_mask;
  std::optional<int> niceness;
  std::optional<int> io_priority;  // as ioprio_get returns it
  std::optional<int> cpu_policy;   // SCHED_BATCH or SCHED_IDLE

  static auto fields(auto& self) {
    return std::tie(self.soft, self.file_mask, self.niceness, self.io_priority, self.cpu_policy);
  }
};

struct LimitKind {
  int resource;
  char letter;             // of bash's ulimit
  std::uint64_t unit;      // in which ulimit counts
  std::string_view item;   // in limits.conf
  std::string_view label;  // in /proc/PID/limits
};
std::span<const LimitKind> limit_kinds();

// What this process's children would inherit. Priorities are absent where they are the usual ones.
ProcessLimits own_limits();

// Gives them to the calling process, as far as the kernel lets it. Safe after vfork.
void take_limits(const ProcessLimits& limits);

}  // namespace platoon
