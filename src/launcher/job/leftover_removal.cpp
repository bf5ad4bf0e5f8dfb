#include "launcher/job/leftover_removal.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::seconds kRemovalTimeout{5};

}  // namespace

void LeftoverRemoval::begin(HostId id, const config::Host& host) {
  const auto removal = removals_.emplace(removals_.end(), connector_.loop);
  end_after(kRemovalTimeout, removal);
  HostSet& hosts =
      removal->hosts.emplace(connector_, std::vector{host},
                             HostSet::Handlers{.on_lost = [this, removal](HostId, const Problem&) {
                               end_after({}, removal);
                             }});
  const HostId only = hosts.ids().front();
  removal->request = hosts.ask(only, link::KillLeftovers{job_id_, number_of(id)}, kNoDeadline,
                               [&hosts, only](const auto&) { hosts.close(only); });
}

void LeftoverRemoval::when_done(Callback callback) {
  if (removals_.empty()) return callback();
  on_done_ = std::move(callback);
}

// Always from a timer, since a HostSet must outlive its handlers.
void LeftoverRemoval::end_after(Clock::duration delay, std::list<Removal>::iterator removal) {
  removal->timer.start(delay, [this, removal] {
    removals_.erase(removal);
    if (on_done_) when_done(std::exchange(on_done_, nullptr));
  });
}

}  // namespace platoon::launcher
