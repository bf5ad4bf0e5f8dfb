#pragma once

// A queue's one link to a host. Over it the queue follows the host's claims, lists its GPUs,
// reserves them, and carries the links of its jobs. A link that ends is made again.

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "launcher/hosts/host_set.hpp"
#include "launcher/queue/demand.hpp"
#include "link/tunnels.hpp"

namespace platoon::launcher {

class HostLink {
 public:
  // `on_change` runs whenever anything below has changed, and must not destroy the link.
  HostLink(Connector& connector, const config::Host& host, LinkId link_id, Callback on_change);

  // For a further job. A login that has failed is tried again now, since the user may have mended
  // it.
  void renew(const config::Host& host);

  bool is_up() const { return cores_.has_value(); }
  // Why it is down. A link that has neither this nor is up is being made for the first time.
  const std::optional<Problem>& problem() const { return problem_; }
  // Whether a first login or a listing is under way, and has not yet taken so long that jobs should
  // go to other hosts.
  bool is_awaited() const;
  bool is_resuming() const;
  bool is_slow() const { return asked_at_ && !is_awaited(); }
  std::string connection() const { return hosts_[HostId{}].connection(); }

  // The rest hold while it is up. `revision` changes with all but the GPUs' use.
  int revision() const { return revision_; }
  int cores() const { return cores_.value_or(CoreCount{}).usable; }
  // The same for two names of one machine.
  std::string machine() const { return own_name_ + " " + (inventory_ ? inventory_->boot_id : ""); }
  const Environment& login_environment() const { return login_environment_; }
  // What the workers of a launch would have on this host.
  Environment environment_for(const config::Host& host, const Environment& launcher) const;
  const link::Claims& claims() const { return claims_; }

  // Without claims and users. Nothing until `list` has been answered.
  const std::optional<link::Inventory>& inventory() const { return inventory_; }
  // The GPUs on which programs were found while no job had claimed them.
  const std::set<link::GpuKey>& used_outside() const { return used_outside_; }
  // Whether a listing that is recent, and no older than `since`, has found no program on `gpus`.
  // `slack` adds to the age that counts as recent.
  bool has_seen_idle(const GpuKeys& gpus, Clock::time_point since, Clock::duration slack) const;
  Clock::duration listing_time() const { return listed_at_ - listing_began_at_; }
  // These do nothing if a listing is under way. Call the second often while a job waits for the
  // host.
  void list();
  void list_if_due();

  void announce(std::vector<link::Waiter> waiters);
  [[nodiscard]] PendingRequest reserve(link::Holder holder,
                                       std::function<void(bool is_granted)> on_done);
  void release(const std::string& job) { hosts_.send(HostId{}, link::ReleaseGpus{job}); }
  // Calls back once the host has answered, after a login if the link is down.
  [[nodiscard]] PendingRequest reach(std::function<void(const std::optional<Problem>&)> on_done);
  // As Connector::Carrier. The transport must not outlive the link.
  std::unique_ptr<Transport> carry(Fd socket, Transport::OnEnd on_end,
                                   link::SharedServer server = {});

  const LinkId id;

 private:
  class CarriedTransport;

  void subscribe(const link::Hello& hello);
  void receive(const link::ToLauncher& message);
  void lose(const Problem& problem);
  void reconnect();
  void take_claims(const link::Claims& claims);
  void take_listing(link::Inventory inventory, const std::set<link::GpuKey>& held_before);

  Connector& connector_;
  config::Host host_;
  Callback on_change_;
  HostSet hosts_;
  std::optional<link::Tunnels> tunnels_;
  std::uint32_t last_tunnel_ = link::kRsyncTunnel;
  std::optional<Problem> problem_;
  int failures_ = 0;          // in a row
  bool was_refused_ = false;  // at the last of them
  std::optional<Clock::time_point> asked_at_ = Clock::now();
  PendingRequest request_;
  Timer timer_{connector_.loop};  // for the next login

  int revision_ = 0;
  std::optional<CoreCount> cores_;
  std::string own_name_;
  Environment login_environment_;
  link::Claims claims_;
  std::vector<link::Waiter> announced_;
  Clock::time_point released_at_;  // any GPU, last

  std::optional<link::Inventory> inventory_;
  std::set<link::GpuKey> used_;
  std::set<link::GpuKey> used_outside_;
  Clock::time_point listing_began_at_;
  Clock::time_point listed_at_;
};

// The links of one queue, which its jobs share. A link lasts while any job holds it.
class HostLinks {
 public:
  HostLinks(EventLoop& loop, Children& children, Console& console, Callback on_change)
      : loop_(loop), children_(children), console_(console), on_change_(std::move(on_change)) {}

  std::shared_ptr<HostLink> open(const config::Host& host, const config::Plan& plan,
                                 const Environment& environment);
  // While this is off, only a link that resumes may ask the user, and no answer is remembered. It
  // is on at first.
  void allow_questions(bool may_ask);
  // Null if `open` would have to make it.
  std::shared_ptr<HostLink> find(const config::Host& host, const config::Plan& plan);
  std::vector<std::shared_ptr<HostLink>> all();

  Connector::Carrier carrier;  // if these links run in those of another process

 private:
  // One way to reach hosts: a value of --rsh and of --host-timeout.
  struct Route {
    config::Plan plan;
    std::optional<Connector> connector;
    std::shared_ptr<void> allowance;  // of the connector's prompts
    std::map<std::string, std::weak_ptr<HostLink>> links;
  };

  EventLoop& loop_;
  Children& children_;
  Console& console_;
  Callback on_change_;
  std::map<std::pair<std::string, config::Seconds>, Route> routes_;
  std::optional<bool> may_ask_;
  int opened_ = 0;
};

}  // namespace platoon::launcher
