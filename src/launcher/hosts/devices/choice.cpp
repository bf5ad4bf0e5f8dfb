#include "launcher/hosts/devices/choice.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/hosts/devices/accelerator_type.hpp"

namespace platoon::launcher {
namespace {

using config::Device;
using Kind = Device::Kind;
using Code = Problem::Code;
using Texts = std::vector<std::string>;

bool has_broken_gpu(const VisibleGpus& vendor) {
  return std::ranges::any_of(vendor.gpus, [](auto& one) { return !one.gpu.defect.empty(); });
}

std::string describe_gpu(const VisibleGpu& one, const ClaimsSeen& claims, bool with_uuid) {
  const link::Gpu& gpu = one.gpu;
  Texts facts{config::printable(gpu.name)};
  if (gpu.memory_mib != 0) facts.push_back(fmt::format("{} MiB", gpu.memory_mib));
  if (with_uuid && !gpu.uuid.empty() && gpu.uuid != one.name) facts.push_back(gpu.uuid);
  if (gpu.is_integrated) facts.emplace_back("integrated, so taken only when named");
  if (std::string obstacle = obstacle_of(gpu); !obstacle.empty())
    facts.push_back(std::move(obstacle));
  if (std::string use = why_not_free(one, claims); !use.empty()) facts.push_back(std::move(use));
  return one.name + ": " + join(facts, ", ");
}

class Chooser {
 public:
  Chooser(const config::Host& host, const config::Plan& plan, const HostGpus& gpus,
          const ClaimsSeen& claims)
      : host_(host), type_(plan.accelerator), free_(plan.free), vendors_(gpus), claims_(claims) {}

  DeviceChoice choose() {
    if (host_.devices.value) {
      for (const Device& device : named_devices(*host_.devices.value)) take_named(device);
    } else {
      take_all(find_vendor());
    }
    std::set<const void*> told;
    for (const DeviceChoice::Worker& worker : choice_.workers) {
      if (worker.gpu == nullptr) continue;
      if (told.insert(worker.vendor).second) warn_of_trouble(*worker.vendor);
      const std::string use = describe_use(*worker.gpu, claims_);
      if (!use.empty() && told.insert(worker.gpu).second) {
        warn(Code::gpu_in_use, fmt::format("{} is already {}", worker.device.name, use));
      }
    }
    return std::move(choice_);
  }

 private:
  // With --free, the rest of a list that -n has cut short stands in for those that are busy.
  std::vector<Device> named_devices(std::vector<Device> devices) const {
    if (!free_.value) return devices;
    const std::size_t count = devices.size();
    devices.insert(devices.end(), host_.further_devices.begin(), host_.further_devices.end());
    for (std::size_t i = 0; i < count && devices.size() > count;) {
      if (is_listed(devices[i]) && !why_not_free(*find_named(devices[i]).gpu, claims_).empty()) {
        devices.erase(devices.begin() + static_cast<std::ptrdiff_t>(i));
      } else {
        ++i;
      }
    }
    devices.resize(count);
    return devices;
  }

  void take_named(const Device& device) {
    if (!is_listed(device)) return choice_.workers.push_back({device});
    const DeviceChoice::Worker worker = find_named(device);
    check_can_select(*worker.vendor);
    const link::Gpu& gpu = worker.gpu->gpu;
    const std::string named = fmt::format("{} ({})", device.name, host_.devices.source);
    if (const std::string obstacle = obstacle_of(gpu); !obstacle.empty()) {
      refuse(fmt::format("{} is {}", named, obstacle));
    }
    if (!is_of_type(gpu, type_.value)) {
      refuse(fmt::format("{} is no {} (accelerator: {})", named, type_.value, type_.source));
    }
    if (free_.value && !why_not_free(*worker.gpu, claims_).empty()) {
      refuse(fmt::format("{} is not free (free: {}); name another, or add --wait or --no-free",
                         named, free_.source));
    }
    choice_.workers.push_back(worker);
  }

  DeviceChoice::Worker find_named(const Device& device) const {
    std::vector<DeviceChoice::Worker> found;
    for (const VisibleGpus& vendor : vendors_) {
      if (device.is_uuid) {
        for (const VisibleGpu* gpu : find_by_uuid(vendor.gpus, device.name)) {
          found.push_back({device, &vendor, gpu});
        }
      } else if (vendor.kind == device.kind) {
        for (const VisibleGpu& gpu : vendor.gpus) {
          if (gpu.number == device.index) return {device, &vendor, &gpu};
        }
      }
    }
    if (found.size() == 1) return found.front();
    for (const VisibleGpus& vendor : vendors_) {
      if (found.empty() && vendor.kind == device.kind) check_listed(vendor);
    }
    refuse(fmt::format(fmt::runtime(found.empty() ? "there is no {} ({})"
                                                  : "{} ({}) is the start of several UUIDs"),
                       device.name, host_.devices.source),
           device.is_uuid);
  }

  bool suits(const VisibleGpu& one) const {
    if (!obstacle_of(one.gpu).empty()) return false;
    return type_.value.empty() ? !one.gpu.is_integrated : is_of_type(one.gpu, type_.value);
  }

  // A framework is built for one vendor, so a job takes the GPUs of the first that has any. Those
  // that are broken or masked count too, or a fault would quietly move the job to other GPUs.
  const VisibleGpus& find_vendor() const {
    for (const VisibleGpus& vendor : vendors_) {
      if (std::any_of(vendor.gpus.begin(), vendor.gpus.end(), [&](auto& g) { return suits(g); })) {
        return vendor;
      }
      if (!type_.value.empty()) continue;
      if (vendor.all.has_card) check_listed(vendor);
      const auto& all = vendor.all.gpus;
      if (std::any_of(all.begin(), all.end(), [](auto& gpu) { return !gpu.is_integrated; })) {
        refuse("");
      }
    }
    for (const VisibleGpus& vendor : vendors_) {
      // An installed nvidia-smi is sign enough of a GPU, where sysfs shows no bus.
      if (vendor.all.has_card || vendor.kind == Kind::cuda) check_listed(vendor);
    }
    if (type_.value.empty()) refuse("");
    refuse(fmt::format("there is no {} ({})", type_.value, type_.source));
  }

  void take_all(const VisibleGpus& vendor) {
    check_can_select(vendor);
    const std::optional<int> count = host_.workers.value;
    const auto sound = std::ranges::count_if(vendor.gpus, [this](const VisibleGpu& one) {
      return suits(one) && one.gpu.concern.empty() &&
             (!free_.value || why_not_free(one, claims_).empty());
    });
    for (const VisibleGpu& one : vendor.gpus) {
      if (count == std::ssize(choice_.workers)) return;
      if (!one.gpu.defect.empty()) continue;
      if (!one.gpu.concern.empty() && count && sound >= *count) {
        leave_out(fmt::format("{}, which {}", one.name, config::printable(one.gpu.concern)));
        continue;
      }
      const std::string use = free_.value ? why_not_free(one, claims_) : "";
      if (!obstacle_of(one.gpu).empty() && type_.value.empty()) {
        leave_out(describe_gpu(one, claims_, false));
      } else if (suits(one) && !use.empty()) {
        leave_out(fmt::format("{}, which is {}", one.name, use));
      } else if (suits(one)) {
        choice_.workers.push_back({{one.name, vendor.kind, one.number}, &vendor, &one});
      }
    }
    const std::string noun = fmt::format("{}{}{}GPU", free_.value ? "free " : "", type_.value,
                                         type_.value.empty() ? "" : " ");
    if (choice_.workers.empty()) refuse(fmt::format("there is no {} ({})", noun, free_.source));
    if (count && *count > std::ssize(choice_.workers)) {
      refuse(fmt::format("{} workers were asked for ({}), but there {} only {}", *count,
                         host_.workers.source, choice_.workers.size() == 1 ? "is" : "are",
                         count_of(choice_.workers.size(), noun)));
    }
    if (!count && type_.value.empty()) warn_of_other_vendors(vendor);
  }

  // This also concerns a job that takes only GPUs which work: a fault often spreads to them.
  void warn_of_trouble(const VisibleGpus& vendor) {
    if (const std::optional<Problem>& doubt = vendor.doubt) {
      warn(Code::gpu_doubt, "cannot tell which GPUs are in use: " + doubt->what, doubt->fix);
    }
    for (const VisibleGpu& one : vendor.gpus) {
      if (one.gpu.defect.empty()) continue;
      warn(Code::gpu_left_out,
           fmt::format("leaving out {}, which is {}", one.name, obstacle_of(one.gpu)),
           "reset it or reboot the host");
    }
    for (const std::string& bus : vendor.all.lost) {
      leave_out(fmt::format("the GPU at {}: no driver has started it", bus));
    }
  }

  void warn_of_other_vendors(const VisibleGpus& taken) {
    Texts names;
    for (const VisibleGpus& vendor : vendors_) {
      for (const VisibleGpu& one : vendor.gpus) {
        if (&vendor != &taken && suits(one)) names.push_back(one.name);
      }
    }
    if (names.empty()) return;
    leave_out(join(names, ", ") + ", of another vendor", "choose with -D or --accelerator");
  }

  void warn(Code code, std::string what, std::string fix = "") {
    choice_.warnings.push_back({code, std::move(what), std::move(fix), Problem::Severity::warning});
  }

  void leave_out(const std::string& gpus, std::string fix = "") {
    choice_.warnings.push_back(
        {Code::gpu_left_out, "leaving out " + gpus, std::move(fix), Problem::Severity::note});
  }

  static void check_listed(const VisibleGpus& vendor) {
    if (!vendor.all.fault) return;
    Problem fault = *vendor.all.fault;
    fault.fix += "; or add --cpu";
    throw ProblemError(fault);
  }

  void check_can_select(const VisibleGpus& vendor) const {
    if (vendor.doubt && (free_.value || !type_.value.empty())) {
      throw ProblemError(Code::no_device,
                         "cannot choose GPUs by type or use: " + vendor.doubt->what,
                         vendor.doubt->fix);
    }
    if (free_.value && !vendor.all.users_fault.empty()) {
      throw ProblemError(
          link::gpu_fault("cannot tell which GPUs are free: " + vendor.all.users_fault,
                          "add --no-free to take any"));
    }
  }

  // Throws `problem` with a list of the host's GPUs. An empty `problem` means that no GPU is taken
  // by default.
  [[noreturn]] void refuse(const std::string& problem, bool with_uuids = false) const {
    Texts gpus;
    Texts masks;
    Texts doubts;
    for (const VisibleGpus& vendor : vendors_) {
      for (const VisibleGpu& one : vendor.gpus)
        gpus.push_back(describe_gpu(one, claims_, with_uuids));
      if (!vendor.masked_by.empty()) masks.push_back(vendor.masked_by);
      if (vendor.doubt) doubts.push_back("\n" + vendor.doubt->text());
    }
    const std::string within = masks.empty() ? "" : " within its " + join(masks, " and ");
    if (gpus.empty()) {
      throw ProblemError(
          Code::no_device,
          fmt::format("{}{}no GPU was found{}", problem, problem.empty() ? "" : ": ", within),
          "to run without one, add --cpu");
    }
    const bool can_name_one = std::ranges::any_of(vendors_, [](const VisibleGpus& vendor) {
      return std::ranges::any_of(vendor.gpus,
                                 [](auto& one) { return obstacle_of(one.gpu).empty(); });
    });
    const char* no_default = can_name_one
                                 ? "no GPU is taken by default, so name one with -D or add --cpu"
                                 : "no GPU can be used, so mend one or add --cpu";
    const bool is_hosts_fault = std::ranges::any_of(vendors_, has_broken_gpu);
    throw ProblemError(
        is_hosts_fault ? Code::gpu_fault : Code::no_device,
        fmt::format("{}; this host has{}:\n{}{}", problem.empty() ? no_default : problem, within,
                    join(gpus, "\n"), join(doubts, "")));
  }

  const config::Host& host_;
  const config::Setting<std::string>& type_;
  const config::Setting<bool>& free_;
  const HostGpus& vendors_;
  const ClaimsSeen& claims_;
  DeviceChoice choice_;
};

}  // namespace

std::string obstacle_of(const link::Gpu& gpu) {
  if (!gpu.defect.empty()) return fmt::format("broken ({})", config::printable(gpu.defect));
  if (gpu.is_prohibited) return "in the compute mode Prohibited";
  return gpu.lacks_instances ? "in MIG mode, and has no instance to run on" : "";
}

DeviceChoice choose_devices(const config::Host& host, const config::Plan& plan,
                            const HostGpus& gpus, const ClaimsSeen& claims) {
  return Chooser(host, plan, gpus, claims).choose();
}

}  // namespace platoon::launcher
