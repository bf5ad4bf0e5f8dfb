#include "launcher/queue/grant.hpp"

#include <algorithm>

#include "config/device_list.hpp"
#include "config/hosts/host_list.hpp"
#include "launcher/queue/allocator.hpp"

namespace platoon::launcher {
namespace {

// A run whose hosts fail it this often is reported as failed, with their problems.
constexpr int kMostStartTries = 10;

}  // namespace

Grant::Grant(GpuRequest& request, PendingRun pending, Shares granted)
    : run(pending),
      shares(std::move(granted)),
      request_(request),
      who_(request.candidate_.who),
      timer_(request.allocator_.loop_) {
  if (run.number != 0) who_.job = run_id(who_.job, run.number);
  for (RequestedHost& host : request.hosts_) {
    const auto share = shares.find(host.link->id);
    // A job with fixed hosts keeps one that is away, as a spare or for a restart.
    if (share == shares.end() && request.candidate_.demand.total > 0) continue;
    const HostId id = hosts_.next_id();
    hosts_.push_back(&host);
    if (share == shares.end() || share->second.empty() || !host.offer) continue;
    offers_[id] = *host.offer;
    const std::optional<link::Inventory>& inventory = host.link->inventory();
    if (request.job_.plan.cpu_workers > 0 || !inventory) continue;
    inventories_[id] = *inventory;
    claims_.push_back(host.link->reserve(holder_of(share->second),
                                         [this](bool is_granted) { note_claim(is_granted); }));
  }
  if (claims_.empty()) timer_.start({}, [this] { note_claim(true); });
}

Grant::~Grant() {
  for (const auto& [id, inventory] : inventories_) hosts_[id]->link->release(who_.job);
}

void Grant::note_claim(bool is_granted) {
  if (!is_granted) {
    request_.allocator_.back_off();
    return request_.take_back(*this, run);
  }
  is_complete_ = ++claims_granted_ >= claims_.size();
  if (!is_complete_) return;
  ++request_.candidate_.runs_started;
  request_.allocator_.note_claim_won();
  request_.handlers_.on_grant(*this);
}

bool Grant::is_empty() const { return offers_.empty(); }

JobSpec Grant::narrow(JobSpec job) const {
  config::Plan& plan = job.plan;
  std::vector<config::Host> hosts;
  for (const HostId id : hosts_.ids()) {
    config::Host& host = hosts.emplace_back(plan.hosts[hosts_[id] - request_.hosts_.data()]);
    if (!offers_.contains(id)) continue;
    const HostOffer& offer = offers_.at(id);
    std::vector<config::Device> devices = config::cpu_devices(plan.cpu_workers);
    for (const link::GpuKey gpu : shares.at(offer.offer.host)) {
      if (!offer.devices.contains(gpu)) continue;
      devices.push_back(config::parse_device(offer.devices.at(gpu)).value_or(config::Device{}));
    }
    if (devices.empty()) continue;
    host.capacity = static_cast<int>(offer.offer.gpus.size());
    host.workers = {static_cast<int>(devices.size()), "the queue"};
    host.devices = {std::move(devices), "the queue"};
    host.further_devices.clear();
    host.takes_login_devices = false;
  }
  plan.hosts = std::move(hosts);
  if (takes_free_gpus(plan) && !plan.free.value) plan.free = {true, "the queue"};
  return job;
}

QueuedStart Grant::start_in(const std::string& log_folder) const {
  const bool has_choice =
      request_.candidate_.demand.total > 0 && request_.hosts_.size() > hosts_.size();
  return {.log_folder = log_folder,
          .inventories = inventories_,
          .returns_on_lack = has_choice && !run.has_tried_all_hosts,
          .returns_on_fault = run.tries + 1 < kMostStartTries};
}

HostLink& Grant::link_to(const std::string& identity) const {
  for (const RequestedHost* host : hosts_) {
    if (config::identity(host->config) == identity) return *host->link;
  }
  throw std::logic_error("a job has asked for a host that is not its own");
}

std::map<std::string, std::string> Grant::connections() const {
  std::map<std::string, std::string> names;
  for (const RequestedHost* host : hosts_)
    names[config::identity(host->config)] = host->link->connection();
  return names;
}

}  // namespace platoon::launcher
