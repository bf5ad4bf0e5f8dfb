#include "base/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <set>
#include <thread>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon {
namespace {

constexpr std::int64_t kNoQuota = std::numeric_limits<int>::max();
constexpr std::size_t kMaxTableBytes = std::size_t{4} << 20;

std::string read_word(const std::string& path) {
  return std::string(trim(read_file_or_empty(path, 256)));
}

bool lists_cpu_controller(const std::string& list) {
  return std::ranges::count(split(list, ','), "cpu") > 0;
}

// In whole cores. Version 2 has "QUOTA PERIOD" in one file, and version 1 has a file for each.
std::int64_t quota_of_group(const std::string& folder, bool is_version_2) {
  const std::vector<std::string> words =
      is_version_2 ? split(read_word(folder + "/cpu.max"), ' ')
                   : std::vector{read_word(folder + "/cpu.cfs_quota_us"),
                                 read_word(folder + "/cpu.cfs_period_us")};
  const std::int64_t quota = parse_number<std::int64_t>(words.front()).value_or(0);
  const std::int64_t period = parse_number<std::int64_t>(words.back()).value_or(0);
  return quota > 0 && period > 0 ? quota / period : kNoQuota;
}

std::set<std::string> cgroup_mounts(const std::string& root, bool is_version_2) {
  std::set<std::string> folders{is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu"};
  for (const std::string& line :
       nonblank_lines(read_file_or_empty(root + "/proc/self/mounts", kMaxTableBytes))) {
    const std::vector<std::string> words = split(line, ' ');  // source, folder, type, options
    if (words.size() < 4 || words[2] != (is_version_2 ? "cgroup2" : "cgroup")) continue;
    if (is_version_2 || lists_cpu_controller(words[3])) folders.insert(words[1]);
  }
  return folders;
}

// The tightest quota of this process's group and those above it. A container may have its own group
// mounted as the top one, which this reaches too.
std::int64_t own_quota(const std::string& root) {
  std::int64_t cores = kNoQuota;
  for (const std::string& line :
       nonblank_lines(read_file_or_empty(root + "/proc/self/cgroup", kMaxTableBytes))) {
    const std::vector<std::string> parts = split(line, ':');  // number, controllers, path
    if (parts.size() < 3) continue;
    const bool is_version_2 = parts[1].empty();
    if (!is_version_2 && !lists_cpu_controller(parts[1])) continue;
    const std::string group = join({parts.begin() + 2, parts.end()}, ":");
    for (const std::string& mount : cgroup_mounts(root, is_version_2)) {
      std::string folder = root + mount;
      for (const std::string& name : split(group, '/')) {
        folder.append("/").append(name);
        cores = std::min(cores, quota_of_group(folder, is_version_2));
      }
    }
  }
  return cores;
}

int physical_cores(const std::vector<int>& cpus, const std::string& root) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string number = std::to_string(cpu);
    const std::string siblings = read_word(
        join({root, "/sys/devices/system/cpu/cpu", number, "/topology/thread_siblings_list"}, ""));
    cores.insert(siblings.empty() ? number : siblings);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

std::vector<int> own_cpus() {
  cpu_set_t allowed;
  const bool is_known = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int end = is_known ? CPU_SETSIZE : static_cast<int>(std::thread::hardware_concurrency());
  std::vector<int> cpus;
  for (int cpu = 0; cpu < end; ++cpu) {
    if (!is_known || CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

CoreCount count_cores(const std::vector<int>& cpus, const std::string& root) {
  if (cpus.empty()) return {};
  const int physical = physical_cores(cpus, root);
  return {static_cast<int>(cpus.size()), physical,
          static_cast<int>(std::clamp<std::int64_t>(own_quota(root), 1, physical))};
}

}  // namespace platoon
