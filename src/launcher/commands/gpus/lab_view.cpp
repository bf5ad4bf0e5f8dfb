#include "launcher/commands/gpus/lab_view.hpp"

#include <algorithm>

#include "launcher/hosts/devices/choice.hpp"

namespace platoon::launcher::gpus {
namespace {

GpuView view_of_gpu(const VisibleGpu& one, const VisibleGpus& vendor,
                    const link::GpusListed& listed) {
  GpuView view{.device = one.name,
               .gpu = one.gpu,
               .obstacle = obstacle_of(one.gpu),
               .has_unknown_users = !vendor.all.users_fault.empty()};
  // The load is known only for a whole card.
  const auto load = listed.loads.find(one.gpu.bus);
  if (load != listed.loads.end() && !one.gpu.is_instance()) view.use = load->second;
  for (const link::Holder& holder : listed.inventory.claims.holders) {
    if (std::ranges::count(holder.gpus, one.key) > 0) view.holders.push_back(holder);
  }
  for (const link::Waiter& waiter : listed.inventory.claims.waiters) {
    if (!view.is_used() && !view.kept_for && std::ranges::count(waiter.wanted, one.key) > 0)
      view.kept_for = waiter.who;
  }
  return view;
}

auto place_in_line(const link::Waiter& waiter) {
  return std::tie(waiter.precedence.held, waiter.precedence.turn_ms, waiter.who.queued_ms);
}

}  // namespace

void LabView::add(const std::string& host, const std::optional<Result<link::GpusListed>>& listing) {
  HostView& view = hosts.emplace_back(HostView{host, listing.has_value()});
  if (!listing) return;
  if (listing->problem) return view.problems.push_back(*listing->problem);
  link::GpusListed listed = listing->reply;
  view.exclusions = listed.exclusions;
  std::ranges::sort(listed.inventory.claims.waiters, {}, place_in_line);

  for (const VisibleGpus& vendor : read_masks(listed.inventory, {})) {
    for (const VisibleGpu& one : vendor.gpus) view.gpus.push_back(view_of_gpu(one, vendor, listed));
    // An installed nvidia-smi is sign enough of a GPU, where sysfs shows no bus.
    if (vendor.all.fault && (vendor.all.has_card || vendor.kind == config::Device::Kind::cuda)) {
      view.problems.push_back(*vendor.all.fault);
    }
    for (const std::string& bus : vendor.all.lost) {
      view.problems.push_back(
          {Problem::Code::gpu_left_out, "no driver has started the GPU at " + bus});
    }
  }
  for (const link::Waiter& waiter : listed.inventory.claims.waiters) {
    auto known = std::ranges::find(waiters, waiter.who.job,
                                   [](const WaiterView& one) { return one.waiter.who.job; });
    if (known == waiters.end()) {
      const auto place = [](const WaiterView& one) { return place_in_line(one.waiter); };
      known = waiters.insert(std::ranges::upper_bound(waiters, place_in_line(waiter), {}, place),
                             {waiter});
    }
    known->hosts.push_back(host);
  }
}

}  // namespace platoon::launcher::gpus
