#include "launcher/queue/gpu_request.hpp"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "launcher/hosts/devices/gpu_use.hpp"
#include "launcher/queue/allocator.hpp"
#include "launcher/queue/grant.hpp"
#include "launcher/queue/submission.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::seconds kPauseAfterFault{1};
constexpr std::chrono::seconds kPauseAfterLack{60};

// Whether the host may be of use later without the user doing anything.
bool may_pass(const Problem& problem) {
  return !problem.is_lack() && problem.code != Problem::Code::login_failed &&
         problem.code != Problem::Code::name_unknown;
}

std::string listed(const std::set<std::string>& all) {
  return first_few({all.begin(), all.end()}, 3);
}

// A host that is down has made no offer, so what the job has asked of it counts too.
std::string kind_of(const Demand& demand, const std::vector<RequestedHost>& hosts) {
  std::string kind =
      fmt::format("{} {} {}", demand.total, demand.needs_one_host, demand.least_hosts);
  for (const RequestedHost& host : hosts) {
    kind += fmt::format(" {}:", static_cast<int>(host.link->id));
    const Demand::Offer* offer = host.offer ? &host.offer->offer : nullptr;
    kind += offer == nullptr ? wire::encode(host.config)
                             : fmt::format("{} {}", offer->least, wire::encode(offer->gpus));
  }
  return kind;
}

// Adds those who use the GPUs that the host has offered, and those who are ahead for them.
void list_rivals(const RequestedHost& host, const Candidate& candidate, const std::string& job_id,
                 std::set<std::string>& users, std::set<std::string>& ahead) {
  const auto suits = [&gpus = host.offer->offer.gpus](link::GpuKey gpu) {
    return std::ranges::count(gpus, gpu) > 0;
  };
  for (const link::Holder& holder : host.link->claims().holders) {
    if (std::ranges::none_of(holder.gpus, suits)) continue;
    const bool is_own_run = holder.who.job.starts_with(job_id + ".");
    users.insert(is_own_run ? "its own runs" : describe_claimant(holder.who));
  }
  if (std::ranges::any_of(host.link->used_outside(), suits))
    users.insert("a program outside Platoon on " + host.config.name);
  for (const link::Waiter& waiter : host.link->claims().waiters) {
    if (goes_before(waiter, candidate) && std::ranges::any_of(waiter.wanted, suits))
      ahead.insert(describe_claimant(waiter.who));
  }
}

}  // namespace

std::optional<Problem> RequestedHost::problem() const {
  if (link->problem()) return link->problem();
  if (offer && offer->problem) return offer->problem;
  return Clock::now() < obstacle_expires_at ? obstacle : std::nullopt;
}

GpuRequest::GpuRequest(Allocator& allocator, const JobSpec& job, const Environment& environment,
                       const std::vector<int>& runs, Handlers handlers)
    : allocator_(allocator), job_(job), environment_(environment), handlers_(std::move(handlers)) {
  const config::Plan& plan = job.plan;
  for (const config::Host& host : plan.hosts)
    hosts_.push_back({host, allocator.links_.open(host, plan, environment)});
  for (const int number : runs) pending_.push_back({number, static_cast<int>(pending_.size())});
  const int active_hosts = static_cast<int>(plan.hosts.size()) - plan.spares.value;
  candidate_ = {
      .who = job.claimant(),
      .demand = {.total = plan.cpu_workers + plan.gpus.value,
                 .needs_one_host = plan.cpu_workers > 0,
                 .least_hosts = plan.min_hosts.value > 0 ? plan.min_hosts.value : active_hosts},
      .own = {0, job.launched_ms},
      // One that is too far back to have been ranked is behind every colleague's job.
      .precedence = {.held = std::numeric_limits<int>::max()}};
  candidate_.who.is_own = true;
  allocator_.update(*this);
}

GpuRequest::~GpuRequest() { allocator_.remove(*this); }

void GpuRequest::hold(bool is_held) {
  if (std::exchange(is_held_, is_held) && !is_held)
    candidate_.own.turn_ms = link::unix_milliseconds();
  allocator_.update(*this);
}

std::vector<int> GpuRequest::withdraw(std::optional<int> number) {
  std::vector<int> numbers;
  const auto take = [&](const PendingRun& run) {
    if (number.value_or(run.number) == run.number) numbers.push_back(run.number);
    return number.value_or(run.number) == run.number;
  };
  grants_.remove_if([&](const Grant& grant) { return !grant.is_complete() && take(grant.run); });
  std::erase_if(pending_, take);
  allocator_.update(*this);
  return numbers;
}

void GpuRequest::release(Grant& grant, const std::map<HostId, Problem>& obstacles) {
  if (obstacles.empty()) {
    grants_.remove_if([&](const Grant& one) { return &one == &grant; });
    return allocator_.update(*this);
  }
  PendingRun run = grant.run;
  for (const auto& [id, problem] : obstacles) {
    RequestedHost& host = grant.host(id);
    host.obstacle = problem;
    host.obstacle_expires_at =
        Clock::now() + (is_lasting(problem) ? kPauseAfterLack : kPauseAfterFault);
    if (!is_lasting(problem)) run.tries = grant.run.tries + 1;
  }
  // If the hosts that are left cannot take it, it starts once more and fails with the full report.
  update_offers();
  if (run.tries == grant.run.tries && !meet(candidate_.demand, any_gpu)) {
    run.has_tried_all_hosts = true;
    for (RequestedHost& host : hosts_) host.obstacle.reset();
  }
  take_back(grant, run);
}

void GpuRequest::take_back(Grant& grant, PendingRun run) {
  pending_.insert(std::ranges::upper_bound(pending_, run.place, {}, &PendingRun::place), run);
  release(grant);
}

void GpuRequest::review() {
  if (pending_.empty()) return;
  update_offers();
  candidate_.runs = static_cast<int>(pending_.size());
  if (!is_feasible_) judge_feasibility();
  follows_predecessor_ = is_accepted_ && has_predecessor_running();
}

void GpuRequest::update_offers() {
  candidate_.demand.offers.clear();
  std::set<std::pair<std::string, GpuKeys>> offered;
  for (RequestedHost& host : hosts_) {
    HostLink& link = *host.link;
    if (!link.is_up()) {
      host.offer.reset();
      continue;
    }
    if (std::exchange(host.revision, link.revision()) != link.revision()) {
      host.offer = offer_of(link, host.config, job_.plan, environment_);
    }
    if (!host.offer || (link.inventory() && is_candidate())) link.list_if_due();
    if (!host.offer || !host.is_usable() || link.is_slow()) continue;
    // Two names of one machine do not double its GPUs.
    if (job_.plan.gpus.value == 0 || offered.emplace(link.machine(), host.offer->offer.gpus).second)
      candidate_.demand.offers.push_back(host.offer->offer);
  }
}

bool GpuRequest::has_all_answers() const {
  return std::ranges::all_of(hosts_, [](const RequestedHost& host) {
    return host.problem() || (host.offer && !host.link->is_slow());
  });
}

// Once the hosts have sufficed, the job is never refused: a GPU that goes missing may come back.
void GpuRequest::judge_feasibility() {
  const auto is_awaited = [](const RequestedHost& host) {
    return !host.offer && host.link->is_awaited();
  };
  if (std::ranges::any_of(hosts_, is_awaited)) return;
  is_feasible_ = meet(candidate_.demand, any_gpu).has_value();
  if (!is_feasible_) {
    if (!has_all_answers()) return;
    const auto may_return = [this](const RequestedHost& host) {
      const std::optional<Problem> problem = host.problem();
      return problem && (may_pass(*problem) || (is_accepted_ && !problem->is_lack()));
    };
    const auto is_lost_for_good = [&](const RequestedHost& host) {
      return host.problem() && !may_return(host);
    };
    const Demand& demand = candidate_.demand;
    const auto lost_hosts = std::ranges::count_if(hosts_, is_lost_for_good);
    if (std::ranges::none_of(hosts_, may_return) ||
        (demand.total == 0 && std::ssize(hosts_) - lost_hosts < demand.least_hosts)) {
      pending_.clear();
      allocator_.update(*this);
      return handlers_.on_refused(refusal());
    }
  }
  if (std::exchange(is_accepted_, true)) return;
  kind_ = kind_of(candidate_.demand, hosts_);
  allocator_.update(*this);
  handlers_.on_accepted(host_problems());
}

std::vector<std::string> GpuRequest::host_problems() const {
  std::vector<std::string> lines;
  for (const RequestedHost& host : hosts_) {
    if (const std::optional<Problem> problem = host.problem()) {
      lines.push_back(
          fmt::format("{}: {}", host.config.name, join(split(problem->text(), '\n'), "\n    ")));
    }
  }
  return lines;
}

Problem GpuRequest::refusal() const {
  const Demand& demand = candidate_.demand;
  std::size_t most = 0;
  for (const Demand::Offer& offer : demand.offers) {
    most = demand.needs_one_host ? std::max(most, offer.gpus.size()) : most + offer.gpus.size();
  }
  std::vector<std::string> lines = host_problems();
  lines.insert(lines.begin(),
               most == 0 || demand.total == 0 ? "the job could never start on these hosts:"
               : demand.needs_one_host
                   ? fmt::format("a run has {}, but no host takes more than {} at a time; lower -n",
                                 count_of(demand.total, "worker"), most)
                   : fmt::format("{} were asked for ({}), but the hosts have only {}; lower "
                                 "--gpus, or name more hosts",
                                 count_of(demand.total, "GPU"), job_.plan.gpus.source, most));
  const bool is_mistake = std::ranges::all_of(hosts_, [](const RequestedHost& host) {
    const std::optional<Problem> problem = host.problem();
    return !problem || problem->is_lack();
  });
  return {is_mistake ? Problem::Code::no_device : Problem::Code::unfit_host, join(lines, "\n  ")};
}

// Runs that take no GPU and no share of a host would otherwise all start at once.
bool GpuRequest::is_at_limit() const {
  const int limit = job_.plan.max_parallel.value;
  if (limit > 0) return std::ssize(grants_) >= limit;
  return !grants_.empty() && grants_.front().is_empty();
}

bool GpuRequest::has_link(LinkId id) const {
  return std::ranges::any_of(hosts_,
                             [&](const RequestedHost& host) { return host.link->id == id; });
}

bool GpuRequest::has_predecessor_running() const {
  const auto is_predecessor = [this](const link::Holder& holder) {
    const std::string job = job_of_run(holder.who.job);
    return holder.who.is_own && job != job_.id && latest_rerun_of(job) == job_.id;
  };
  return !job_.rerun_of.empty() && std::ranges::any_of(hosts_, [&](const RequestedHost& host) {
    return std::ranges::any_of(host.link->claims().holders, is_predecessor);
  });
}

bool GpuRequest::is_candidate() const {
  return is_accepted_ && !is_held_ && !follows_predecessor_ && !pending_.empty() && !is_at_limit();
}

bool GpuRequest::reserve(const Shares& shares) {
  // The listings of all its hosts must be recent at once, however long the slowest takes.
  Clock::duration slack{};
  for (const RequestedHost& host : hosts_) {
    if (shares.contains(host.link->id)) slack = std::max(slack, 2 * host.link->listing_time());
  }
  bool is_sure = true;
  for (const RequestedHost& host : hosts_) {
    const auto share = shares.find(host.link->id);
    if (share == shares.end() || share->second.empty() || job_.plan.cpu_workers > 0) continue;
    if (host.link->has_seen_idle(share->second, made_at_, slack)) continue;
    host.link->list();
    is_sure = false;
  }
  if (!is_sure) return false;
  grants_.emplace_back(*this, pending_.front(), shares);
  pending_.pop_front();
  allocator_.update(*this);
  return true;
}

std::string GpuRequest::waits_for() {
  update_offers();  // the allocator leaves those of a job that is far back as they were
  if (is_at_limit()) return "one of its runs to end";
  if (follows_predecessor_) return "the workers of the job that it repeats to stop";
  const int size = candidate_.demand.size();
  if (job_.plan.cpu_workers > 0 && !candidate_.demand.offers.empty())
    return "room for " + count_of(size, "worker");
  std::set<std::string> users;
  std::set<std::string> ahead;
  std::set<std::string> absent;
  for (const RequestedHost& host : hosts_) {
    if (const std::optional<Problem> problem = host.problem()) {
      absent.insert(fmt::format("{} ({})", host.config.name, split(problem->what, '\n').front()));
    } else if (!host.offer || host.link->is_slow()) {
      absent.insert(host.config.name + " (no answer yet)");
    } else {
      list_rivals(host, candidate_, job_.id, users, ahead);
    }
  }
  std::string text =
      size == 0 || job_.plan.cpu_workers > 0 ? "its hosts" : count_of(size, "free GPU");
  if (!ahead.empty()) text += ", behind " + listed(ahead);
  if (!users.empty()) text += "; in use by " + listed(users);
  if (!absent.empty()) text += "; not available: " + listed(absent);
  return text;
}

}  // namespace platoon::launcher
