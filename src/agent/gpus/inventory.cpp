#include "agent/gpus/inventory.hpp"

#include <sched.h>

#include <algorithm>

#include "agent/gpus/parsing.hpp"
#include "agent/gpus/vendors.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

// Those of a list such as "0-23,48-71" on which this process may run.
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

// Of a card that is not listed: whether it failed, or is only withheld by a scheduler or container.
bool is_lost(const Machine& machine, const Card& card) {
  constexpr std::string_view kMinor = "Device Minor:";
  const std::string facts = machine.read("/proc/driver/nvidia/gpus/" + card.bus + "/information");
  for (const std::string& line : nonblank_lines(facts)) {
    if (line.starts_with(kMinor)) return machine.may_use("/dev/nvidia" + words_of(line).back());
  }
  return card.driver.empty() && !card.is_integrated;
}

struct Survey {
  Machine machine;
  std::function<void(link::Inventory)> on_done;
  link::Inventory inventory;
  int awaited = 3;

  void take(Card::Vendor vendor, link::GpuList& list) {
    list.has_card = machine.first_discrete(vendor).has_value();
    for (const Card& card : machine.cards(vendor)) {
      bool is_listed = false;
      for (link::Gpu& gpu : list.gpus) {
        if (gpu.bus != card.bus) continue;
        is_listed = true;
        gpu.near_cpus = allowed_cpus(machine.read(card.folder + "local_cpulist"));
      }
      // With none listed the driver may be stuck, and its files with it.
      if (!is_listed && !list.gpus.empty() && is_lost(machine, card)) list.lost.push_back(card.bus);
    }
    if (--awaited == 0) on_done(std::move(inventory));
  }
};

}  // namespace

void list_gpus(EventLoop& loop, Children& children, GpuQuery query,
               std::function<void(link::Inventory)> on_done) {
  const auto survey =
      std::make_shared<Survey>(Survey{{loop, children, std::move(query)}, std::move(on_done)});
  survey->inventory.boot_id = survey->machine.read("/proc/sys/kernel/random/boot_id");
  const auto into = [&survey](link::GpuList link::Inventory::*place, Card::Vendor vendor) {
    return [survey, place, vendor](link::GpuList list) {
      survey->take(vendor, survey->inventory.*place = std::move(list));
    };
  };
  list_nvidia_gpus(survey->machine, into(&link::Inventory::nvidia, Card::nvidia));
  list_intel_gpus(survey->machine, into(&link::Inventory::intel, Card::intel));
  // Last, so that it reads its files while the tools run.
  list_amd_gpus(survey->machine, into(&link::Inventory::amd, Card::amd));
}

void measure_gpus(EventLoop& loop, Children& children, GpuQuery query, const OnMeasured& on_done) {
  const Machine machine(loop, children, std::move(query));
  measure_nvidia_gpus(machine, [machine, on_done](GpuUses uses) {
    uses.by_bus.merge(measure_amd_gpus(machine));
    on_done(std::move(uses));
  });
}

}  // namespace platoon::agent
