#include "collectives/engine/executor.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "collectives/cluster/flat_algorithms.hpp"

namespace platoon::collectives {
namespace {

std::vector<int> local_members(const RankMap& rank_map, const std::vector<int>& members) {
  std::vector<int> here;
  std::copy_if(members.begin(), members.end(), std::back_inserter(here),
               [&](int rank) { return rank_map.is_local(rank); });
  return here;
}

// Null for a group on one host.
std::unique_ptr<Algorithms> between_hosts(EngineContext& context, const GroupState& group,
                                          HostAlgorithms& local) {
  if (local.slots().size() == std::ssize(group.members)) return nullptr;
  if (FlatAlgorithms::suits(context.rank_map, group.members))
    return std::make_unique<FlatAlgorithms>(context, group, local);
  return std::make_unique<ClusterAlgorithms>(context, group, local);
}

}  // namespace

Executor::Executor(EngineContext& context, std::uint32_t group, std::vector<int> members)
    : context_(context),
      group_state_{
          .group = group,
          .members = std::move(members),
          .absent_here = [this] { return local_.slots().absent(); },
          .claim_report = [this](Clock::duration gap) { return local_.slots().claim_report(gap); }},
      rank_(index_of(context.rank_map.rank(), group_state_.members)),
      local_(context, group_state_, local_members(context.rank_map, group_state_.members)),
      cluster_(between_hosts(context, group_state_, local_)),
      algorithms_(cluster_ ? *cluster_ : local_),
      fusion_buffer_(context.tuning.fusion_bytes),
      dispatch_(algorithms_, {fusion_buffer_.data(), context.tuning.fusion_bytes}, rank_, size()) {}

void Executor::begin(const Signature& signature) {
  ++group_state_.operation;
  group_state_.signature = signature;
  local_.slots().mark_arrival();
  context_.waiter.set_group_state(&group_state_);
}

void Executor::run(const Call& call, const Signature& signature) {
  begin(signature);
  dispatch_.run(call, is_uneven_all_to_all(signature) ? agree_on_uneven_counts(call) : 0);
}

// The members of an uneven all-to-all must gather the largest count anyway, to take the same number
// of rounds. The same all-gather carries a checksum. Each member adds a digest of each count that
// it sends, and subtracts a digest of each count that it expects. The checksums add up to zero if
// every pair agrees.
std::size_t Executor::agree_on_uneven_counts(const Call& call) {
  struct CountSummary {
    std::uint64_t largest = 0;
    std::uint64_t checksum = 0;
  };
  CountSummary mine;
  for (int peer = 0; peer < size(); ++peer) {
    mine.largest = std::max<std::uint64_t>(mine.largest, call.in_counts[peer]);
    mine.checksum += mix(mix(mix(0, rank_), peer), call.in_counts[peer]) -
                     mix(mix(mix(0, peer), rank_), call.out_counts[peer]);
  }
  CountSummary total;
  for (const CountSummary& theirs : all_gather(mine)) {
    total = {std::max(total.largest, theirs.largest), total.checksum + theirs.checksum};
  }
  if (total.checksum != 0) throw_uneven_mismatch(call);
  return total.largest;
}

// Finds a pair of members that disagree, by exchanging all the counts, and names that pair.
void Executor::throw_uneven_mismatch(const Call& call) {
  std::vector<std::size_t> sent = call.in_counts;
  dispatch_.run({.kind = CallKind::all_to_all, .in = sent, .out = sent});
  struct CountMismatch {
    std::int64_t sender;
    std::uint64_t sent;
    std::uint64_t expected;
  };
  const auto [theirs, mine] = std::mismatch(sent.begin(), sent.end(), call.out_counts.begin());
  const std::vector<CountMismatch> mismatches =
      all_gather(theirs == sent.end() ? CountMismatch{}
                                      : CountMismatch{theirs - sent.begin(), *theirs, *mine});
  const auto found =
      std::find_if(mismatches.begin(), mismatches.end(),
                   [](const CountMismatch& one) { return one.sent != one.expected; });
  throw Error(fmt::format(
      "ranks disagree on the counts per rank: {} sends {} elements to {}, which expects {}. Make "
      "their calls match",
      context_.rank_map.describe(group_state_.members[found->sender]), found->sent,
      context_.rank_map.describe(group_state_.members[found - mismatches.begin()]),
      found->expected));
}

}  // namespace platoon::collectives
