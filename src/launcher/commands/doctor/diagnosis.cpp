// Finds the problems that follow from the figures of a host, and from comparing hosts.

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>

#include <fmt/core.h>

#include "launcher/commands/doctor/findings.hpp"

namespace platoon::launcher::doctor {
namespace {

constexpr std::int64_t kGiB = std::int64_t{1} << 30;
constexpr std::int64_t kUsualLimit = 1024;
constexpr std::int64_t kMaxSkewMs = 2000;

bool is_below(std::int64_t value, std::int64_t least) { return value >= 0 && value < least; }

void check_system(Findings& host, const link::Examined& system) {
  const auto add = [&](const char* check, std::string what, std::string fix) {
    host.problems.push_back({check, {Problem::Code::unfit_host, std::move(what), std::move(fix)}});
  };
  const auto raise = [](const char* limit) {
    return fmt::format("raise {} in /etc/security/limits.conf, or in the container's settings",
                       limit);
  };
  if (host.needs_python && !system.python_fault.empty()) {
    add("python", system.python_fault,
        "install it there, name another with --python, or set PATH under [env HOST]");
  }
  if (is_below(system.shm_free, kGiB)) {
    add("shm",
        fmt::format("/dev/shm has {} free, and NCCL and data loaders need more",
                    size_text(system.shm_free)),
        "clear or enlarge it; a container takes --shm-size=8g");
  }
  if (is_below(system.disk_free, kGiB)) {
    add("disk", fmt::format("the working folder has {} free", size_text(system.disk_free)),
        "make room, or name another folder with --workdir");
  }
  if (is_below(system.open_files, kUsualLimit)) {
    add("limits", fmt::format("a process may open only {} files", system.open_files),
        raise("nofile"));
  }
  if (is_below(system.processes, kUsualLimit)) {
    add("limits", fmt::format("you may run only {} processes and threads", system.processes),
        raise("nproc"));
  }
  if (system.has_rdma && is_below(system.locked_memory, kGiB)) {
    add("limits",
        fmt::format("only {} of memory may be locked, too little for RDMA",
                    size_text(system.locked_memory)),
        raise("memlock"));
  }
  if (std::abs(host.clock_ahead_ms) - host.clock_doubt_ms > kMaxSkewMs) {
    add("clock",
        fmt::format("its clock is {:.1f} s {} the launcher's",
                    static_cast<double>(std::abs(host.clock_ahead_ms)) / 1000,
                    host.clock_ahead_ms > 0 ? "ahead of" : "behind"),
        "turn on time synchronisation on both: `timedatectl set-ntp true`");
  }
}

// Reports each host whose version is not the most common one. In a tie, the first host's wins.
void compare(std::vector<Findings>& hosts, const char* check, const char* product,
             const std::function<std::optional<std::string>(const Findings&,
                                                            const link::Examined&)>& version_of) {
  std::vector<std::pair<Findings*, std::string>> versions;
  std::map<std::string, int> counts;
  for (Findings& host : hosts) {
    const auto version = host.system ? version_of(host, *host.system) : std::nullopt;
    if (!version) continue;
    versions.emplace_back(&host, *version);
    counts[*version] += version->empty() ? 0 : 1;
  }
  if (versions.empty()) return;
  const auto& [model, usual] = *std::ranges::max_element(
      versions, {}, [&](const auto& entry) { return counts[entry.second]; });
  for (const auto& [host, version] : versions) {
    if (version == usual) continue;
    host->problems.push_back({check,
                              {Problem::Code::unfit_host,
                               fmt::format("it has {}, and {} has {}",
                                           version.empty() ? fmt::format("no {}", product)
                                                           : fmt::format("{} {}", product, version),
                                           model->name, usual),
                               fmt::format("install {} {} there", product, usual)}});
  }
}

using Version = std::optional<std::string>;

Version if_known(const std::string& version) { return version.empty() ? Version() : version; }

}  // namespace

void Findings::add(Problem problem) {
  // The check, and the fix for a problem that names none.
  const auto [check, usual_fix] = [&]() -> std::pair<const char*, const char*> {
    using enum Problem::Code;
    switch (problem.code) {
      case no_folder:
      case no_program:
      case sync_failed:
      case code_differs:
        return {"folder", ""};
      case gpu_in_use:
        return {"gpus", "take only idle GPUs with --free, or name others with -D"};
      case no_device:
      case wrong_framework:
      case gpu_fault:
      case gpu_doubt:
        return {"gpus", "name the devices to use with -D, or add --cpu"};
      case no_port:
      case no_network:
        return {"network", ""};
      case unfit_host:
        return {"limits", ""};
      default:
        return {"login", "check that you can log in to it and run /bin/sh"};
    }
  }();
  if (problem.fix.empty()) problem.fix = usual_fix;
  problems.push_back({check, std::move(problem)});
}

bool have_no_problems(const std::vector<Findings>& hosts) {
  return std::ranges::all_of(hosts, [](const Findings& host) { return host.problems.empty(); });
}

void diagnose(std::vector<Findings>& hosts) {
  using System = link::Examined;
  for (Findings& host : hosts) {
    if (host.system) check_system(host, *host.system);
  }
  compare(hosts, "python", "Python", [](const Findings& host, const System& system) {
    const std::string& full = system.python_version;
    return host.needs_python ? if_known(full.substr(0, full.rfind('.'))) : Version();
  });
  compare(hosts, "torch", "PyTorch", [](const Findings& host, const System& system) {
    return host.needs_python && system.python_fault.empty() ? system.torch_version : Version();
  });
  compare(hosts, "driver", "NVIDIA driver",
          [](const Findings&, const System& system) { return if_known(system.driver_version); });
  compare(hosts, "nccl", "NCCL",
          [](const Findings&, const System& system) { return if_known(system.nccl_version); });
}

}  // namespace platoon::launcher::doctor
