#include "launcher/queue/host_link.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/wire.hpp"
#include "config/hosts/host_list.hpp"
#include "launcher/hosts/devices/masks.hpp"
#include "launcher/job/start/worker_environment.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;

// How long the other hosts' GPUs stay idle for one that may yet suit a job better.
constexpr Clock::duration kAnswerPatience = 2s;
// A program takes longer than this to show on a GPU, so a fresher listing would tell no more.
constexpr Clock::duration kListingLife = 1s;
constexpr Clock::duration kLongestReconnectPause = 5s;
// Servers lock out a user whose logins keep failing.
constexpr Clock::duration kLongestLoginPause = 5min;

std::set<link::GpuKey> claimed_gpus(const link::Claims& claims) {
  std::set<link::GpuKey> gpus;
  for (const link::Holder& holder : claims.holders)
    gpus.insert(holder.gpus.begin(), holder.gpus.end());
  return gpus;
}

std::string link_key(const config::Host& host) {
  return host.user + "@" + config::identity(host) + (host.step ? " step" : "");
}

bool has_gpu_trouble(const link::Inventory& inventory) {
  return std::ranges::any_of(
      std::array{&inventory.nvidia, &inventory.amd, &inventory.intel},
      [](const link::GpuList* list) {
        return (list->has_card && (list->fault || !list->users_fault.empty())) ||
               std::ranges::any_of(list->gpus,
                                   [](const link::Gpu& gpu) { return !gpu.defect.empty(); });
      });
}

}  // namespace

class HostLink::CarriedTransport final : public Transport {
 public:
  CarriedTransport(HostLink& link, Fd socket, OnEnd on_end, link::SharedServer server)
      : link_(link),
        socket_(std::move(socket)),
        on_end_(std::move(on_end)),
        server_(std::move(server)) {
    if (link.is_up()) {
      open();
      return;
    }
    request_ = link.reach([this](const std::optional<Problem>& problem) {
      if (!problem) return open();
      socket_.close();
      on_end_(*problem);
    });
  }

  std::string name() const override { return link_.connection(); }

 private:
  void open() {
    const std::uint32_t tunnel = ++link_.last_tunnel_;
    request_ = link_.hosts_.ask(
        HostId{}, link::RunAgent{tunnel, server_}, kNoDeadline,
        [on_end = on_end_](const auto& ended) { on_end(ended.problem.value_or(Problem{})); });
    if (link_.tunnels_) link_.tunnels_->open(tunnel, std::move(socket_));
  }

  HostLink& link_;
  Fd socket_;
  OnEnd on_end_;
  link::SharedServer server_;
  PendingRequest request_;
};

HostLink::HostLink(Connector& connector, const config::Host& host, LinkId link_id,
                   Callback on_change)
    : id(link_id),
      connector_(connector),
      host_(host),
      on_change_(std::move(on_change)),
      hosts_(connector, {host},
             {.on_connected = [this](HostId, const link::Hello& hello) { subscribe(hello); },
              .on_message = [this](HostId, const link::ToLauncher& message) { receive(message); },
              .on_lost = [this](HostId, const Problem& problem) { lose(problem); }}) {}

void HostLink::renew(const config::Host& host) {
  host_ = host;
  if (problem_ && problem_->code == Problem::Code::login_failed) {
    problem_.reset();
    asked_at_ = Clock::now();
  }
  reconnect();
}

void HostLink::reconnect() {
  if (hosts_[HostId{}].is_open()) return;
  timer_.cancel();
  hosts_.reconnect(HostId{});
}

void HostLink::subscribe(const link::Hello& hello) {
  hosts_.make_resumable(HostId{});
  own_name_ = hello.host_name;
  login_environment_ = hello.login_environment;
  tunnels_.emplace(connector_.loop,
                   [this](link::TunnelFrame frame) { hosts_.send(HostId{}, std::move(frame)); });
  request_ = hosts_.ask(HostId{}, link::Subscribe{connector_.host_timeout.count()}, kNoDeadline,
                        [this](const Result<link::Subscribed>& result) {
                          if (result.problem) return lose(*result.problem);
                          cores_ = result.reply.cores;
                          problem_.reset();
                          asked_at_.reset();
                          failures_ = 0;
                          ++revision_;
                          on_change_();
                        });
}

void HostLink::receive(const link::ToLauncher& message) {
  if (const auto* changed = std::get_if<link::ClaimsChanged>(&message))
    take_claims(changed->claims);
  // Slurm signals the steps of a job that it is ending, and no further run may start in those.
  // This process, which Slurm may not signal, is therefore stopped as if it had.
  if (std::holds_alternative<link::AgentSignalled>(message) && host_.step)
    ::kill(::getpid(), SIGTERM);
  const auto* frame = std::get_if<link::TunnelFrame>(&message);
  if (frame != nullptr && tunnels_) tunnels_->receive(*frame);
}

void HostLink::lose(const Problem& problem) {
  hosts_.drop(HostId{});
  problem_ = problem;
  // ssh ends in the same way when a login fails and when a connection that has worked breaks.
  if (is_up() && problem.code == Problem::Code::login_failed)
    problem_->code = Problem::Code::link_lost;
  request_.reset();
  asked_at_.reset();
  tunnels_.reset();
  cores_.reset();
  inventory_.reset();
  claims_ = {};
  announced_.clear();
  const bool is_refused = problem_->code == Problem::Code::login_failed;
  // A host that has been down for long may fail a login or two while it starts.
  if (std::exchange(was_refused_, is_refused) != is_refused && is_refused) failures_ = 0;
  timer_.start(std::min<Clock::duration>(250ms * (1 << std::min(failures_++, 12)),
                                         is_refused ? kLongestLoginPause : kLongestReconnectPause),
               [this] { reconnect(); });
  on_change_();
}

bool HostLink::is_resuming() const { return hosts_[HostId{}].is_redialling(); }

bool HostLink::is_awaited() const {
  return asked_at_ && (Clock::now() < *asked_at_ + kAnswerPatience ||
                       (!is_up() && connector_.prompts.is_open()));
}

Environment HostLink::environment_for(const config::Host& host, const Environment& launcher) const {
  return inherited_environment(host.is_local && !host.step ? launcher : login_environment_,
                               launcher, host);
}

// The first job in line will need a listing for what was released, so that begins at once. The
// other queues do not list too, which would slow it.
void HostLink::take_claims(const link::Claims& claims) {
  const bool was_released = !std::ranges::includes(claimed_gpus(claims), claimed_gpus(claims_));
  claims_ = claims;
  if (was_released) released_at_ = Clock::now();
  const auto first = std::ranges::min_element(claims_.waiters, {}, [](const link::Waiter& waiter) {
    return link::Precedence::fields(waiter.precedence);
  });
  const bool is_first = first != claims_.waiters.end() && first->who.is_own && !announced_.empty();
  if (was_released && is_first && inventory_ && Clock::now() >= listed_at_ + kListingLife) {
    list();
  }
  on_change_();
}

bool HostLink::has_seen_idle(const GpuKeys& gpus, Clock::time_point since,
                             Clock::duration slack) const {
  return Clock::now() < listed_at_ + kListingLife + slack && listing_began_at_ >= since &&
         std::ranges::none_of(gpus, [this](link::GpuKey gpu) { return used_.contains(gpu); });
}

void HostLink::list() {
  if (!is_up() || asked_at_) return;
  const Clock::time_point began_at = asked_at_.emplace(Clock::now());
  // Without persistence mode, NVIDIA's driver takes seconds to start each GPU.
  const link::ListGpus request{environment_for(host_, connector_.environment),
                               3 * connector_.host_timeout.count()};
  request_ =
      hosts_.ask(HostId{}, request, kNoDeadline,
                 [this, began_at, held = claimed_gpus(claims_)](Result<link::GpusListed> result) {
                   if (result.problem) return lose(*result.problem);
                   asked_at_.reset();
                   listing_began_at_ = began_at;
                   listed_at_ = Clock::now();
                   take_listing(std::move(result.reply.inventory), held);
                 });
}

void HostLink::take_listing(link::Inventory inventory, const std::set<link::GpuKey>& held_before) {
  const std::set<link::GpuKey> held = claimed_gpus(std::exchange(inventory.claims, {}));
  used_.clear();
  used_outside_.clear();
  for (const VisibleGpus& vendor : read_masks(inventory, {})) {
    for (const VisibleGpu& one : vendor.gpus) {
      if (one.gpu.users.empty()) continue;
      used_.insert(one.key);
      if (!held.contains(one.key) && !held_before.contains(one.key)) used_outside_.insert(one.key);
    }
  }
  for (link::GpuList* list : {&inventory.nvidia, &inventory.amd, &inventory.intel}) {
    for (link::Gpu& gpu : list->gpus) gpu.users.clear();
  }
  if (!inventory_ || wire::encode(*inventory_) != wire::encode(inventory)) ++revision_;
  inventory_ = std::move(inventory);
  on_change_();
}

// Nothing tells when a program leaves a GPU, or a GPU works again. Just after a release, the
// program is likely a worker that the driver has not let go of yet.
void HostLink::list_if_due() {
  const bool may_change = !used_outside_.empty() || (inventory_ && has_gpu_trouble(*inventory_));
  const Clock::duration pause =
      may_change ? std::clamp<Clock::duration>(listed_at_ - released_at_, 200ms, 2s) : 30s;
  if (!inventory_ || Clock::now() >= listed_at_ + pause) list();
}

void HostLink::announce(std::vector<link::Waiter> waiters) {
  if (!is_up() || waiters == announced_) return;
  announced_ = std::move(waiters);
  hosts_.send(HostId{}, link::Announce{announced_});
}

PendingRequest HostLink::reserve(link::Holder holder, std::function<void(bool)> on_done) {
  return hosts_.ask(HostId{}, link::ClaimGpus{std::move(holder), /*must_be_free=*/true},
                    kNoDeadline,
                    [on_done = std::move(on_done)](const Result<link::GpusClaimed>& result) {
                      on_done(result.reply.is_granted);
                    });
}

// Any request waits for the link, and tells how that has gone.
PendingRequest HostLink::reach(std::function<void(const std::optional<Problem>&)> on_done) {
  reconnect();
  return hosts_.ask(
      HostId{}, link::ReadClock{}, kNoDeadline,
      [on_done = std::move(on_done)](const auto& result) { on_done(result.problem); });
}

std::unique_ptr<Transport> HostLink::carry(Fd socket, Transport::OnEnd on_end,
                                           link::SharedServer server) {
  return std::make_unique<CarriedTransport>(*this, std::move(socket), std::move(on_end),
                                            std::move(server));
}

std::shared_ptr<HostLink> HostLinks::open(const config::Host& host, const config::Plan& plan,
                                          const Environment& environment) {
  Route& route = routes_[{plan.rsh.value, plan.host_timeout.value}];
  if (!route.connector) {
    route.plan = plan;
    route.connector.emplace(loop_, children_, console_, route.plan);
    route.connector->carrier = carrier;
    if (may_ask_) allow_questions(*may_ask_);
  }
  // The latest launch is the likeliest to have an ssh-agent that still runs.
  route.connector->environment = environment;
  std::weak_ptr<HostLink>& known = route.links[link_key(host)];
  std::shared_ptr<HostLink> link = known.lock();
  if (link) {
    link->renew(host);
  } else {
    known = link =
        std::make_shared<HostLink>(*route.connector, host, LinkId{opened_++}, on_change_);
  }
  return link;
}

void HostLinks::allow_questions(bool may_ask) {
  may_ask_ = may_ask;
  for (auto& [key, route] : routes_) {
    if (!route.connector || (may_ask && route.allowance)) continue;
    route.connector->prompts.stop();
    route.allowance = may_ask ? route.connector->prompts.allow() : nullptr;
  }
}

std::shared_ptr<HostLink> HostLinks::find(const config::Host& host, const config::Plan& plan) {
  const auto route = routes_.find({plan.rsh.value, plan.host_timeout.value});
  return route == routes_.end() ? nullptr : route->second.links[link_key(host)].lock();
}

std::vector<std::shared_ptr<HostLink>> HostLinks::all() {
  std::vector<std::shared_ptr<HostLink>> links;
  for (auto& [key, route] : routes_) {
    std::erase_if(route.links, [](const auto& entry) { return entry.second.expired(); });
    for (const auto& [name, link] : route.links) links.push_back(link.lock());
  }
  return links;
}

}  // namespace platoon::launcher
