#include "agent/services/examination.hpp"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

// The script imports no framework, which would take seconds. It prefers a wheel's NCCL to the
// system's, as PyTorch does.
constexpr const char* kVersionScript = R"(
import platform
print("python", platform.python_version())
from importlib import metadata
for package in metadata.distributions():
    name = (package.metadata["Name"] or "").lower().replace("_", "-")
    if name == "torch" or name.startswith("nvidia-nccl"):
        print("torch" if name == "torch" else "nccl", package.version)
import ctypes
code = ctypes.c_int()
ctypes.CDLL("libnccl.so.2").ncclGetVersion(ctypes.byref(code))
major, rest = divmod(code.value, 10000 if code.value >= 10000 else 1000)
print("nccl", "%d.%d.%d" % (major, *divmod(rest, 100)))
)";

std::int64_t free_bytes(const std::string& path) {
  struct statvfs info {};
  if (::statvfs(path.c_str(), &info) != 0 || info.f_blocks == 0) return -1;
  return static_cast<std::int64_t>(info.f_bavail * info.f_frsize);
}

std::int64_t as_number(rlim_t limit) {
  return limit == RLIM_INFINITY ? -1 : static_cast<std::int64_t>(limit);
}

// What follows `key` on the first line that starts with it.
std::string value_in(const std::string& output, const std::string& key) {
  for (const std::string& line : nonblank_lines(output)) {
    if (line.starts_with(key + " ")) return line.substr(key.size() + 1, 64);
  }
  return "";
}

link::Examined read_system(const std::string& folder, ProcessLimits limits) {
  limits.soft.merge(own_limits().soft);
  const auto soft_limit = [&](int resource) {
    return limits.soft.contains(resource) ? as_number(limits.soft.at(resource)) : -1;
  };
  std::error_code error;
  const bool lacks_rdma = std::filesystem::is_empty("/sys/class/infiniband", error) || error;
  return {
      .driver_version = std::string(trim(read_file_or_empty("/sys/module/nvidia/version", 256))),
      .shm_free = free_bytes("/dev/shm"),
      .disk_free = free_bytes(folder),
      .locked_memory = soft_limit(RLIMIT_MEMLOCK),
      .open_files = soft_limit(RLIMIT_NOFILE),
      .processes = soft_limit(RLIMIT_NPROC),
      .has_rdma = !lacks_rdma};
}

}  // namespace

void examine(ToolRunner& tools, const link::Examine& request, const ProcessLimits& limits,
             std::function<void(link::Examined)> on_done) {
  link::Examined found = read_system(request.folder, limits);
  const auto python =
      find_program(request.python, value_of(request.environment, "PATH"), request.folder);
  if (!python) {
    found.python_fault = "there is no " + request.python;
    return on_done(std::move(found));
  }
  // The script fails at the first thing that is missing, so its output counts even after a failure.
  const ToolRuns script{*python,
                        {{"-c", kVersionScript}},
                        request.environment,
                        std::chrono::milliseconds(request.timeout_ms)};
  tools.run(script, [found, on_done = std::move(on_done)](const ToolAnswers& answers) mutable {
    const ToolAnswer& answer = answers.front();
    found.python_version = value_in(answer.output, "python");
    found.torch_version = value_in(answer.output, "torch");
    found.nccl_version = value_in(answer.output, "nccl");
    if (found.python_version.empty()) {
      found.python_fault = answer.failure.empty() ? "it is no Python" : answer.failure;
    }
    on_done(found);
  });
}

}  // namespace platoon::agent
