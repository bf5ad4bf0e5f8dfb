#pragma once

// Limits on the size of a configuration. They are far above real use, and input past them is
// refused before it is expanded.

#include <cstddef>

namespace platoon::config {

inline constexpr std::size_t kMaxFileBytes = std::size_t{4} << 20;
inline constexpr int kMaxHosts = 4096;
inline constexpr int kMaxWorkersPerHost = 1024;
inline constexpr int kMaxWorkers = 65536;
inline constexpr std::size_t kMaxRuns = 100000;  // of a sweep
// The values of all runs of a sweep.
inline constexpr std::size_t kMaxSweepBytes = std::size_t{8} << 20;
inline constexpr int kMaxDays = 365;
inline constexpr std::size_t kMaxNameBytes = 255;
// The entries of one list, and the hosts that `exclude`, [devices] or [env HOST] may name.
inline constexpr std::size_t kMaxListEntries = 65536;
// The text that is read while expanding %(name)s, over all values.
inline constexpr std::size_t kMaxInterpolatedBytes = std::size_t{16} << 20;
// The memory that variables take in the plan, over all hosts.
inline constexpr std::size_t kMaxEnvironmentBytes = std::size_t{128} << 20;

}  // namespace platoon::config
