#include "worker/subgroups.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include <fmt/core.h>

#include "base/wire.hpp"
#include "worker/worker_job.hpp"

namespace platoon::worker {
namespace {

// What each member publishes: its lowest unused group number, and a digest of its list of ranks.
struct NumberProposal {
  std::uint32_t number = 0;
  std::uint64_t order = 0;
  static auto fields(auto& self) { return std::tie(self.number, self.order); }
};

struct NumberDecision {
  std::uint32_t number = 0;
  // A member that lists the ranks in another order than the lowest rank does, or -1.
  std::int32_t mismatched_rank = -1;
  static auto fields(auto& self) { return std::tie(self.number, self.mismatched_rank); }
};

std::uint64_t digest_of(const std::vector<int>& ranks) {
  return std::accumulate(ranks.begin(), ranks.end(), std::uint64_t{0}, collectives::mix);
}

// The keys of the store through which one group is formed. Each member starts by writing the key
// that is named after its rank.
class FormationKeys {
 public:
  FormationKeys(const WorkerSession& session, std::vector<int> members, std::string prefix)
      : session_(session), members_(std::move(members)), prefix_(std::move(prefix)) {}

  void put(const std::string& name, const auto& value) const {
    session_.call(controller::Put{prefix_ + name, wire::encode(value)});
  }

  template <class T>
  T get(const std::string& name, int writer) const {
    const auto period = session_.engine()->context().tuning.stall_warning;
    for (;; report_wait()) {
      if (const auto value = look_up(name, writer, Clock::now() + period)) {
        return wire::decode<T>(*value);
      }
    }
  }

 private:
  std::optional<std::string> look_up(const std::string& name, int writer,
                                     Clock::time_point deadline) const {
    return session_.call(controller::Get{prefix_ + name, writer}, {}, deadline).value();
  }

  // Warns of the members that have not arrived. Only the lowest rank that has arrived prints.
  void report_wait() const {
    const collectives::RankMap& rank_map = session_.rank_map();
    std::vector<int> absent;
    for (const int rank : members_) {
      // This asks past the session, which would count each answer as the job's progress.
      if (!session_.job().client()->get(prefix_ + std::to_string(rank), rank,
                                        {.deadline = Clock::now()})) {
        absent.push_back(rank);
      } else if (rank < rank_map.rank()) {
        return;
      }
    }
    if (absent.empty()) return;
    collectives::report_wait(rank_map, Clock::now() - start_,
                             "to form a group; missing: " + rank_map.describe(absent));
  }

  const WorkerSession& session_;
  const std::vector<int> members_;
  const std::string prefix_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace

std::shared_ptr<collectives::Communicator> Subgroups::form(const std::vector<int>& ranks) {
  session_.engine()->check_usable();
  const std::lock_guard lock(mutex_);
  const auto group = session_.attempt("forming a group", [&] {
    check_members(ranks, session_.rank_map().rank(), session_.rank_map().size());
    const std::uint32_t number = agree_on_number(ranks);
    session_.engine()->use_group(number);
    return std::make_shared<collectives::Communicator>(session_.engine(), number, ranks);
  });
  group->run({.kind = collectives::CallKind::split});
  return group;
}

// Returns a group number that no member has used before. The lowest rank picks the highest of the
// members' proposals.
std::uint32_t Subgroups::agree_on_number(const std::vector<int>& ranks) {
  const NumberProposal mine{session_.engine()->unused_group(), digest_of(ranks)};
  if (ranks.size() == 1) return mine.number;
  std::vector<int> members = ranks;
  std::sort(members.begin(), members.end());
  const std::string prefix = fmt::format("{}group/{:x}/{}/", session_.job().key_prefix(),
                                         digest_of(members), times_formed_[members]++);
  const FormationKeys keys(session_, members, prefix);
  const int self = session_.rank_map().rank();
  const int leader = members.front();
  keys.put(std::to_string(self), mine);

  NumberDecision decision{mine.number};
  if (self == leader) {
    for (const int rank : std::span(members).subspan(1)) {
      const auto theirs = keys.get<NumberProposal>(std::to_string(rank), rank);
      decision.number = std::max(decision.number, theirs.number);
      if (theirs.order != mine.order) decision.mismatched_rank = rank;
    }
    keys.put("outcome", decision);
  } else {
    decision = keys.get<NumberDecision>("outcome", leader);
  }
  if (decision.mismatched_rank >= 0) {
    throw Error(fmt::format("{} and {} list its ranks in different orders. Make their calls match",
                            session_.rank_map().describe(leader),
                            session_.rank_map().describe(decision.mismatched_rank)));
  }
  return decision.number;
}

}  // namespace platoon::worker
