// Tests the count of cores against stand-ins for /proc and /sys.

#include "base/cores.hpp"

#include <filesystem>
#include <fstream>

#include <doctest/doctest.h>

#include "base/environment.hpp"

namespace platoon {
namespace {

// Four cores of two CPUs each.
struct SmtHost {
  SmtHost() {
    for (int cpu = 0; cpu < 8; ++cpu) {
      write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
            std::to_string(cpu % 4) + "," + std::to_string(cpu % 4 + 4));
    }
  }
  ~SmtHost() {
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
  }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  }
  int usable() const { return count_cores({0, 1, 2, 3, 4, 5, 6, 7}, root).usable; }

  std::filesystem::path root = std::filesystem::temp_directory_path() / random_id(16);
};

TEST_CASE_FIXTURE(SmtHost, "the CPUs of one core count once") {
  CHECK(usable() == 4);
  CHECK(count_cores({0, 4, 5}, root).physical == 2);
  CHECK(count_cores({8, 9}, root).physical == 2);
}

TEST_CASE_FIXTURE(SmtHost, "the tightest quota of a group and those above it counts") {
  write("proc/self/cgroup", "0::/pod:1/box");
  write("sys/fs/cgroup/pod:1/box/cpu.max", "max 100000");
  write("sys/fs/cgroup/other/cpu.max", "100000 100000");
  CHECK(usable() == 4);
  write("sys/fs/cgroup/pod:1/box/cpu.max", "1600000 100000");
  CHECK(usable() == 4);
  write("sys/fs/cgroup/pod:1/cpu.max", "250000 100000");
  CHECK(usable() == 2);
  write("sys/fs/cgroup/cpu.max", "5000 100000");
  CHECK(usable() == 1);
}

TEST_CASE_FIXTURE(SmtHost, "a container's quota of version 1 is at the top of its mount") {
  write("proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/abc");
  write("proc/self/mounts", "cgroup /cg/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0");
  write("cg/cpu,cpuacct/cpu.cfs_period_us", "50000");
  write("cg/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  CHECK(usable() == 4);
  write("cg/cpu,cpuacct/cpu.cfs_quota_us", "150000");
  CHECK(usable() == 3);
}

}  // namespace
}  // namespace platoon
