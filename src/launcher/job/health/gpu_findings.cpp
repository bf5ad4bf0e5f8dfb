#include "launcher/job/health/gpu_findings.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"

namespace platoon::launcher {
namespace {

using Severity = Problem::Severity;

constexpr const char* kResetAdvice = "reset it with its vendor's tool, or reboot the host";

// Less than this is within what a driver takes and gives back by itself.
constexpr std::int64_t kLeastHeldMib = 512;

struct XidMeaning {
  int number;
  bool is_hardware;
  const char* words;
};

// From NVIDIA's catalogue. The others follow another error, only inform, or have many causes.
constexpr XidMeaning kXidMeanings[] = {
    {13, false, "a kernel raised an exception"},
    {31, false, "a kernel used a bad address"},
    {43, false, "it stopped a kernel that had failed"},
    {48, true, "a memory error that ECC cannot correct"},
    {62, true, "its microcontroller has halted"},
    {64, true, "it could not remap bad memory"},
    {74, true, "an NVLink error"},
    {79, true, "it has fallen off the bus"},
    {94, true, "a contained memory error"},
    {95, true, "an uncontained memory error"},
    {109, true, "a context switch timed out"},
    {119, true, "its firmware does not answer"},
    {120, true, "an error in its firmware"},
    {140, true, "a memory error that it has not recovered from"},
};

Problem finding_of(Severity severity, std::string what, std::string fix = "") {
  return {Problem::Code::unfit_host, std::move(what), std::move(fix), severity};
}

// One worker for each GPU whose identity is known.
std::vector<const Placement::Worker*> gpu_workers(const Placement& placement) {
  std::vector<const Placement::Worker*> workers;
  std::set<std::string> seen;
  for (const Placement::Worker& worker : placement.workers) {
    if (worker.gpu && seen.insert(worker.gpu->bus + worker.gpu->uuid).second)
      workers.push_back(&worker);
  }
  return workers;
}

// A GPU that cannot be reached is listed without its UUID.
const link::Gpu* find_listed(const link::GpuList& list, const link::Gpu& wanted) {
  const auto found = std::ranges::find_if(list.gpus, [&](const link::Gpu& gpu) {
    return gpu.bus == wanted.bus &&
           (gpu.uuid == wanted.uuid || gpu.uuid.empty() || wanted.uuid.empty());
  });
  return found == list.gpus.end() ? nullptr : &*found;
}

link::GpuList link::Inventory::*vendor_in(const link::Inventory& inventory, const link::Gpu& gpu) {
  if (find_listed(inventory.amd, gpu) != nullptr) return &link::Inventory::amd;
  if (find_listed(inventory.intel, gpu) != nullptr) return &link::Inventory::intel;
  return &link::Inventory::nvidia;
}

}  // namespace

std::vector<Problem> listed_faults(const Placement& placement, const link::Inventory& placed_on,
                                   const link::Inventory& now) {
  std::vector<Problem> findings;
  std::set<const link::GpuList*> failed_lists;
  for (const Placement::Worker* worker : gpu_workers(placement)) {
    const link::GpuList& list = now.*vendor_in(placed_on, *worker->gpu);
    const link::Gpu* gpu = find_listed(list, *worker->gpu);
    const auto add = [&](Severity severity, const std::string& words) {
      findings.push_back(
          finding_of(severity, worker->device + " " + config::printable(words), kResetAdvice));
    };
    if (list.fault) {
      // The tool alone may be at fault, and the workers do not need it.
      if (!failed_lists.insert(&list).second) continue;
      findings.push_back(finding_of(
          Severity::warning, "its GPUs cannot be checked: " + list.fault->what, list.fault->fix));
    } else if (gpu == nullptr) {
      add(Severity::error, "is no longer listed by its driver");
    } else if (!gpu->defect.empty()) {
      add(Severity::error, "is broken (" + gpu->defect + ")");
    } else if (!gpu->concern.empty()) {
      add(Severity::warning, gpu->concern);
    }
  }
  return findings;
}

std::vector<Problem> logged_faults(const Placement& placement, const std::vector<link::Xid>& xids) {
  std::vector<Problem> findings;
  for (const Placement::Worker* worker : gpu_workers(placement)) {
    for (const link::Xid& xid : xids) {
      const auto* meaning = std::ranges::find(kXidMeanings, xid.number, &XidMeaning::number);
      if (meaning == std::end(kXidMeanings) || !worker->gpu->bus.starts_with(xid.slot + "."))
        continue;
      findings.push_back(finding_of(
          meaning->is_hardware ? Severity::warning : Severity::note,
          fmt::format("{} has logged Xid {} ({})", worker->device, xid.number, meaning->words),
          meaning->is_hardware ? kResetAdvice : ""));
    }
  }
  return findings;
}

std::vector<Problem> held_memory(const Placement& placement, const link::Inventory& before,
                                 const link::Inventory& now, const std::vector<int>& survivors) {
  std::vector<Problem> findings;
  for (const Placement::Worker* worker : gpu_workers(placement)) {
    const auto vendor = vendor_in(before, *worker->gpu);
    const link::Gpu* earlier = find_listed(before.*vendor, *worker->gpu);
    const link::Gpu* gpu = find_listed(now.*vendor, *worker->gpu);
    if (earlier == nullptr || gpu == nullptr) continue;
    std::int64_t held_mib = 0;
    for (const link::GpuUser& user : gpu->users) {
      if (!user.user.empty() && std::ranges::count(survivors, user.pid) == 0) continue;
      const auto known = std::ranges::find(earlier->users, user.pid, &link::GpuUser::pid);
      if (known == earlier->users.end()) {
        held_mib += user.memory_mib;
      } else if (user.pid == 0) {
        held_mib += user.memory_mib - known->memory_mib;
      }
    }
    if (held_mib < kLeastHeldMib) continue;
    findings.push_back(finding_of(
        Severity::warning,
        fmt::format("{} still holds {} MiB from the last attempt", worker->device, held_mib),
        kResetAdvice));
  }
  return findings;
}

std::optional<Problem> verdict_of(std::vector<Problem> findings) {
  std::erase_if(findings, [](const Problem& one) { return one.severity == Severity::note; });
  if (findings.empty()) return std::nullopt;
  Problem worst = *std::ranges::max_element(findings, {}, &Problem::severity);
  std::vector<std::string> all;
  for (const Problem& one : findings) {
    if (one.severity == worst.severity) all.push_back(one.what);
  }
  worst.what = join(all, ", and ");
  return worst;
}

std::optional<Problem> health_check_fault(const link::HealthCheckEnded& ended) {
  if (ended.failure.empty()) return std::nullopt;
  std::string what = "--health-check " + ended.failure;
  for (const std::string& line : nonblank_lines(ended.output))
    what += "\n| " + config::printable(line);
  Problem fault = finding_of(Severity::error, what, "mend the host, or drop it with --exclude");
  fault.fix_starts_line = !ended.output.empty();
  return fault;
}

Environment shared_variables(const Placement& placement) {
  if (placement.workers.empty()) return {};
  Environment shared = placement.workers.front().variables;
  std::erase_if(shared, [&](const auto& variable) {
    return std::ranges::any_of(placement.workers, [&](const Placement::Worker& worker) {
      const auto own = worker.variables.find(variable.first);
      return own == worker.variables.end() || own->second != variable.second;
    });
  });
  return shared;
}

}  // namespace platoon::launcher
