#include "launcher/job/frameworks/mpi_world.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/wire.hpp"
#include "launcher/job/frameworks/framework_setup.hpp"

namespace platoon::launcher {

MpiWorld::MpiWorld(const Roster& roster, Handlers handlers)
    : roster_(roster), handlers_(std::move(handlers)), stages_(roster.world_size()) {}

void MpiWorld::receive(HostId host, const link::MpiReport& report) {
  std::visit([this, host](const auto& body) { this->on(host, body); }, report.body);
}

void MpiWorld::on(HostId host, const link::Fence& fence) {
  const auto entry = std::ranges::find(roster_.hosts, host, &Roster::Host::id);
  if (entry == roster_.hosts.end() || fence.share.size() > link::kMaxFenceShare ||
      (!fence.hosts.empty() &&
       std::ranges::count(fence.hosts, entry - roster_.hosts.begin()) == 0)) {
    throw wire::Malformed("its agent spoke of a fence that is not its own");
  }
  std::map<HostId, std::string>& shares = fences_[fence.key];
  shares[host] = fence.share;
  if (shares.size() < (fence.hosts.empty() ? roster_.hosts.size() : fence.hosts.size())) return;
  release(fence.key, fences_.extract(fence.key).mapped());
}

void MpiWorld::release(const std::string& key, const std::map<HostId, std::string>& shares) const {
  std::vector<link::Fenced> pieces{{key}};
  for (const auto& [host, share] : shares) {
    if (pieces.back().shares.size() + share.size() > link::kMaxFenceShare) pieces.push_back({key});
    pieces.back().shares += share;
  }
  pieces.back().is_last = true;
  for (const auto& [host, share] : shares) {
    for (const link::Fenced& piece : pieces) handlers_.send(host, piece);
  }
}

void MpiWorld::on(HostId host, const link::MpiStarted& started) {
  stages_[checked(host, started.rank)] = Stage::started;
  first_started_ = first_started_.value_or(started.rank);
  fail_early_exit();
}

void MpiWorld::on(HostId host, const link::MpiFinalized& finalized) {
  stages_[checked(host, finalized.rank)] = Stage::finalized;
}

void MpiWorld::on(HostId host, const link::MpiAborted& aborted) {
  fail(checked(host, aborted.rank), aborted.code, aborted.reason);
}

void MpiWorld::on(HostId host, const link::MpiUnserved& unserved) {
  const int rank = checked(host, unserved.rank);
  handlers_.warn(
      fmt::format("rank {} on {} {}. If it uses MPI, each worker is an MPI job of one: add {}. If "
                  "not, --framework none ends this warning",
                  rank, roster_.names[host], unserved.use.evidence, option_for(unserved.use)));
}

void MpiWorld::on(HostId host, const link::PmixMissing& missing) {
  pmix_missing_ = fmt::format("{}: {}", roster_.names[host], missing.why);
}

void MpiWorld::rank_succeeded(int rank) {
  if (!is_served_) return;
  if (stages_[rank] != Stage::finalized) left_early_ = left_early_.value_or(rank);
  fail_early_exit();
  if (roster_.worker(rank).ended_in.signal_sent != 0) return;
  if (++succeeded_ < stages_.size() || first_started_ || stages_.size() == 1) return;
  handlers_.warn(
      "no worker joined the MPI job, so any that used an MPI was a job of one; " +
      (pmix_missing_.empty() ? "check that --framework names the program's MPI" : pmix_missing_));
}

// Fails a rank that exited early, as mpirun does: the others may be waiting for it with no timeout.
void MpiWorld::fail_early_exit() {
  if (!left_early_ || !first_started_) return;
  fail(*left_early_, 0,
       stages_[*left_early_] == Stage::started
           ? "exited without calling MPI_Finalize"
           : fmt::format("exited without calling MPI_Init, in which rank {} waits for all{}",
                         *first_started_, pmix_missing_.empty() ? "" : "; " + pmix_missing_));
}

void MpiWorld::fail(int rank, int code, std::string what) {
  if (!failed_.insert(rank).second) return;
  const Roster::Process& worker = roster_.worker(rank);
  handlers_.fail(
      {{Problem::Code::process_failed, std::move(what)}, worker.host, worker.id, {code}});
}

int MpiWorld::checked(HostId host, int rank) const {
  if (roster_.processes[roster_.process_on(host, rank)].role != Role::worker) {
    throw wire::Malformed("its agent took the controller for an MPI rank");
  }
  return rank;
}

}  // namespace platoon::launcher
