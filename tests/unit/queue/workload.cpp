#include "workload.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace platoon::launcher {
namespace {

constexpr int kLargestJob = 8;

// Some of the hosts, each with all its GPUs.
std::vector<Demand::Offer> random_offers(Dice& dice, const std::vector<int>& gpus) {
  std::vector<Demand::Offer> offers;
  const int surely = dice.between(0, static_cast<int>(gpus.size()) - 1);
  for (int host = 0; host < std::ssize(gpus); ++host) {
    if (host != surely && dice.one_in(3)) continue;
    GpuKeys keys(gpus[host]);
    std::iota(keys.begin(), keys.end(), 0);
    offers.push_back({LinkId{host}, keys});
  }
  return offers;
}

// As from --gpus, -n or -D.
Demand random_demand(Dice& dice, const std::vector<int>& gpus, int most) {
  Demand demand{.offers = random_offers(dice, gpus)};
  const int hosts = static_cast<int>(demand.offers.size());
  if (most < hosts || !dice.one_in(3)) {
    int all = 0;
    for (const Demand::Offer& offer : demand.offers) all += static_cast<int>(offer.gpus.size());
    demand.total = dice.between(1, std::min(all, most));
    return demand;
  }
  const bool names_gpus = dice.one_in(3);
  demand.least_hosts = hosts;
  for (Demand::Offer& offer : demand.offers) {
    const int all = static_cast<int>(offer.gpus.size());
    offer.least = offer.most = dice.between(1, std::min(all, most / hosts));
    if (!names_gpus) continue;
    std::rotate(offer.gpus.begin(), offer.gpus.begin() + dice.between(0, all - 1),
                offer.gpus.end());
    offer.gpus.resize(offer.least);
  }
  return demand;
}

void add_jobs(Dice& dice, Workload& work) {
  using Kind = Workload::Job::Kind;
  const auto random_job = [&](Kind kind, int most_gpus) {
    return Workload::Job{
        .kind = kind,
        .queue = dice.between(0, static_cast<int>(work.queues.size()) - 1),
        .launched_at = kind == Kind::finite ? dice.between(0, work.longest_run) : 0,
        .demand = random_demand(dice, work.gpus, most_gpus)};
  };
  for (int left = dice.between(3, 7); left > 0; --left) {
    Workload::Job job = random_job(Kind::finite, dice.one_in(2) ? 2 : kLargestJob);
    if (!work.jobs.empty() && dice.one_in(3)) job.demand = work.jobs.back().demand;
    // Launches at the same moment race for the same GPUs.
    if (!work.jobs.empty() && dice.one_in(3)) job.launched_at = work.jobs.back().launched_at;
    if (dice.one_in(5)) job.runs = dice.between(2, 5);
    work.jobs.push_back(job);
  }
  if (dice.one_in(4)) {
    Workload::Job& sweep = work.jobs.emplace_back(random_job(Kind::endless_sweep, 4));
    sweep.runs = 1'000'000;
    sweep.max_parallel = dice.between(0, 2);
  }
  if (dice.one_in(4)) work.jobs.insert(work.jobs.end(), 2, random_job(Kind::stream, 2));
}

void add_faults(Dice& dice, Workload& work) {
  for (int left = dice.one_in(2) ? 0 : dice.between(1, 3); left > 0; --left) {
    Workload::Fault fault{.kind = static_cast<Workload::Fault::Kind>(dice.between(0, 2)),
                          .at = dice.between(0, work.longest_run),
                          .length = dice.between(1, work.longest_run)};
    const bool is_of_queue = fault.kind == Workload::Fault::Kind::queue_dies;
    fault.target =
        dice.between(0, static_cast<int>(is_of_queue ? work.queues.size() : work.gpus.size()) - 1);
    if (!is_of_queue) fault.gpu = dice.between(0, work.gpus[fault.target] - 1);
    work.faults.push_back(fault);
  }
}

}  // namespace

Workload random_workload(Dice& dice) {
  // The runs are shorter and longer than a job's patience.
  Workload work{.longest_run = dice.among(std::array{20'000, 100'000, 3'600'000})};
  work.most_skew = dice.among(std::array{0, 0, 500, work.longest_run / 2});
  const int hosts = dice.between(1, 3);
  for (int host = 0; host < hosts; ++host)
    work.gpus.push_back(dice.among(std::array{1, 2, 4, hosts < 3 ? 8 : 3}));
  for (int queues = dice.between(2, 4); queues > 0; --queues) {
    Workload::Queue queue{.user = dice.between(0, 2), .skew = dice.between(0, work.most_skew)};
    for (int host = 0; host < hosts; ++host)
      queue.delays.push_back(dice.between(1, dice.one_in(4) ? 150 : 10));
    work.queues.push_back(queue);
  }
  add_jobs(dice, work);
  add_faults(dice, work);
  return work;
}

}  // namespace platoon::launcher
