#include "agent/gpus/inventory.hpp"

#include <sched.h>

#include <algorithm>

#include "agent/gpus/vendors.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

// The CPUs of a list such as "0-23,48-71" on which this process may run.
std::vector<int> allowed_cpus(const std::string& list) {
  cpu_set_t allowed;
  if (list.empty() || ::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  std::vector<int> cpus;
  for (const std::string& range : split(list, ',')) {
    const std::vector<std::string> ends = split(range, '-');
    const std::int64_t last = std::min<std::int64_t>(leading_number(ends.back()), CPU_SETSIZE - 1);
    for (std::int64_t cpu = leading_number(ends.front()); cpu <= last; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(static_cast<int>(cpu));
    }
  }
  return cpus;
}

// Whether an unlisted card has failed, rather than being withheld by a scheduler or container.
bool is_lost(const Hardware& hardware, const Card& card) {
  constexpr std::string_view kMinor = "Device Minor:";
  const std::string facts = hardware.read("/proc/driver/nvidia/gpus/" + card.bus + "/information");
  for (const std::string& line : nonblank_lines(facts)) {
    if (line.starts_with(kMinor)) return hardware.may_use("/dev/nvidia" + words_of(line).back());
  }
  return card.driver.empty() && !card.is_integrated;
}

struct PendingInventory {
  Hardware hardware;
  std::function<void(link::Inventory)> on_done;
  link::Inventory inventory;
  int awaited = 3;

  void take(Card::Vendor vendor, link::GpuList& list) {
    list.has_card = hardware.first_discrete(vendor).has_value();
    for (const Card& card : hardware.cards(vendor)) {
      bool is_listed = false;
      for (link::Gpu& gpu : list.gpus) {
        if (gpu.bus != card.bus) continue;
        is_listed = true;
        gpu.near_cpus = allowed_cpus(hardware.read(card.folder + "local_cpulist"));
      }
      // If no GPU is listed the driver may be stuck, and reading its files could hang.
      if (!is_listed && !list.gpus.empty() && is_lost(hardware, card))
        list.lost.push_back(card.bus);
    }
    if (--awaited == 0) on_done(std::move(inventory));
  }
};

}  // namespace

void list_gpus(ToolRunner& tools, GpuQuery query, std::function<void(link::Inventory)> on_done) {
  const auto pending = std::make_shared<PendingInventory>(
      PendingInventory{{tools, std::move(query)}, std::move(on_done)});
  pending->inventory.boot_id = pending->hardware.read("/proc/sys/kernel/random/boot_id");
  const auto into = [&pending](link::GpuList link::Inventory::*place, Card::Vendor vendor) {
    return [pending, place, vendor](link::GpuList list) {
      pending->take(vendor, pending->inventory.*place = std::move(list));
    };
  };
  list_nvidia_gpus(pending->hardware, into(&link::Inventory::nvidia, Card::nvidia));
  list_intel_gpus(pending->hardware, into(&link::Inventory::intel, Card::intel));
  // AMD comes last, so that its files are read while the other vendors' tools run.
  list_amd_gpus(pending->hardware, into(&link::Inventory::amd, Card::amd));
}

void measure_gpus(ToolRunner& tools, GpuQuery query, const OnMeasured& on_done) {
  const Hardware hardware(tools, std::move(query));
  measure_nvidia_gpus(hardware, [hardware, on_done](GpuUses uses) {
    uses.by_bus.merge(measure_amd_gpus(hardware));
    on_done(std::move(uses));
  });
}

}  // namespace platoon::agent
