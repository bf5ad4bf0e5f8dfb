#include "launcher/queue/demand.hpp"

#include <algorithm>

namespace platoon::launcher {
namespace {

using Offers = std::vector<Demand::Offer>;

int gpu_count(const Demand::Offer& offer) { return static_cast<int>(offer.gpus.size()); }

GpuKeys first_gpus(const Demand::Offer& offer, int count) {
  return {offer.gpus.begin(), offer.gpus.begin() + std::min(count, gpu_count(offer))};
}

std::optional<Shares> meet_on_each_host(const Offers& open, int least_hosts) {
  if (std::ssize(open) < least_hosts) return std::nullopt;
  Shares shares;
  for (const Demand::Offer& offer : open) {
    if (gpu_count(offer) < offer.least) return std::nullopt;
    shares[offer.host] = first_gpus(offer, offer.most);
  }
  return shares;
}

std::optional<Shares> meet_equally(Offers open, int hosts, int total) {
  const int share = total / hosts;
  std::erase_if(open, [&](const Demand::Offer& offer) { return gpu_count(offer) < share; });
  if (total % hosts != 0 || std::ssize(open) < hosts) return std::nullopt;
  std::ranges::stable_sort(open, {}, gpu_count);
  Shares shares;
  for (int i = 0; i < hosts; ++i) shares[open[i].host] = first_gpus(open[i], share);
  return shares;
}

std::optional<Shares> meet_on_any_hosts(const Offers& open, const Demand& demand) {
  Offers largest = open;
  std::ranges::stable_sort(largest, std::greater{}, gpu_count);
  int hosts = 0;
  for (int found = 0; found < demand.total; found += gpu_count(largest[hosts++])) {
    if (hosts == std::ssize(largest) || (hosts == 1 && demand.needs_one_host)) return std::nullopt;
  }
  if (auto shares = meet_equally(open, hosts, demand.total)) return shares;
  // The smallest host goes first, so that the others can make up for what it lacks.
  Shares shares;
  for (int left = demand.total; hosts > 0; --hosts) {
    const Demand::Offer& offer = largest[hosts - 1];
    left -= static_cast<int>((shares[offer.host] = first_gpus(offer, left / hosts)).size());
  }
  return shares;
}

}  // namespace

int Demand::size() const {
  int least = total;
  for (const Offer& offer : offers) least += offer.least;
  return least;
}

std::optional<Shares> meet(const Demand& demand, const GpuFilter& is_open) {
  Offers open = demand.offers;
  for (Demand::Offer& offer : open) {
    std::erase_if(offer.gpus, [&](link::GpuKey gpu) { return !is_open(offer.host, gpu); });
  }
  return demand.total > 0 ? meet_on_any_hosts(open, demand)
                          : meet_on_each_host(open, demand.least_hosts);
}

}  // namespace platoon::launcher
