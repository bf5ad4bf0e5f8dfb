#include "collectives/cluster/flat_algorithms.hpp"

#include <set>

namespace platoon::collectives {
namespace {

constexpr std::size_t kMostFlatHosts = 4;
// A message's data follows its signature, and is aligned for every type.
constexpr std::size_t kHeadBytes = round_up(sizeof(Signature), 16);

}  // namespace

bool FlatAlgorithms::suits(const RankMap& rank_map, const std::vector<int>& ranks) {
  if (ranks.size() > kMostFlatHosts) return false;
  std::set<std::uint64_t> hosts;
  for (const int rank : ranks) hosts.insert(rank_map.host_of(rank));
  return hosts.size() == ranks.size();
}

FlatAlgorithms::FlatAlgorithms(EngineContext& context, const GroupState& group_state,
                               HostAlgorithms& local)
    : ClusterAlgorithms(context, group_state, local),
      context_(context),
      group_state_(group_state),
      size_(static_cast<int>(group_state.members.size())),
      self_(index_of(context.rank_map.rank(), group_state.members)),
      part_bytes_(std::max(context.tuning.inline_bytes, context.tuning.flat_bytes / (size_ - 1))),
      message_bytes_(round_up(kHeadBytes + part_bytes_, kCacheLine)),
      sent_(size_ * message_bytes_),
      received_(size_ * message_bytes_),
      parts_(size_) {}

template <class PartFor>
void FlatAlgorithms::exchange(const std::byte* data, const PartFor& part_for) {
  const std::vector<int>& ranks = group_state_.members;
  const Signature& mine = group_state_.signature;
  for (int step = 1; step < size_; ++step) {
    const int member = (self_ + step) % size_;
    const Block part = part_for(member);
    std::byte* message = sent_.data() + member * message_bytes_;
    std::memcpy(message, &mine, sizeof mine);
    copy_bytes(message + kHeadBytes, data + part.offset, part.bytes);
    if (mine.kind == CallKind::join) await_join(context_, ranks[member]);
    requests().receive(ranks[member], received_.data() + member * message_bytes_, message_bytes_);
    requests().send(ranks[member], message, kHeadBytes + part.bytes);
  }
  requests().wait();
  for (int member = 0; member < size_; ++member) {
    const std::byte* message = received_.data() + member * message_bytes_;
    parts_[member] = member == self_ ? data + part_for(self_).offset : message + kHeadBytes;
    const auto& theirs = *reinterpret_cast<const Signature*>(message);
    if (member != self_ && theirs != mine)
      throw_mismatch(context_.rank_map, mine, ranks[member], theirs);
  }
}

// This member's own part goes first, since another's may replace it.
void FlatAlgorithms::unpack(std::byte* out, Blocks blocks) const {
  for (int step = 0; step < size_; ++step) {
    const int member = (self_ + step) % size_;
    copy_bytes(out + blocks[member].offset, parts_[member], blocks[member].bytes);
  }
}

void FlatAlgorithms::barrier() {
  exchange(nullptr, [](int) { return Block{}; });
}

void FlatAlgorithms::broadcast(std::byte* data, std::size_t bytes, int root) {
  if (bytes > part_bytes_) return ClusterAlgorithms::broadcast(data, bytes, root);
  exchange(data, [&](int) { return Block{0, self_ == root ? bytes : 0}; });
  copy_bytes(data, parts_[root], bytes);
}

void FlatAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                const Reduction& reduction) {
  if (bytes > part_bytes_) return ClusterAlgorithms::all_reduce(in, out, bytes, reduction);
  exchange(in, [&](int) { return Block{0, bytes}; });
  reduction(out, parts_, bytes);
}

void FlatAlgorithms::reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                            const Reduction& reduction, int root) {
  if (bytes > part_bytes_) return ClusterAlgorithms::reduce(in, out, bytes, reduction, root);
  exchange(in, [&](int member) { return Block{0, member == root ? bytes : 0}; });
  if (self_ == root) reduction(out, parts_, bytes);
}

void FlatAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                    const Reduction& reduction) {
  if (largest_of(blocks) > part_bytes_)
    return ClusterAlgorithms::reduce_scatter(in, blocks, out, reduction);
  exchange(in, [&](int member) { return blocks[member]; });
  reduction(out, parts_, blocks[self_].bytes);
}

void FlatAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  if (largest_of(blocks) > part_bytes_) return ClusterAlgorithms::all_gather(in, out, blocks);
  exchange(in, [&](int) { return Block{0, blocks[self_].bytes}; });
  unpack(out, blocks);
}

void FlatAlgorithms::gather(const std::byte* in, std::byte* out, Blocks blocks, int root) {
  if (largest_of(blocks) > part_bytes_) return ClusterAlgorithms::gather(in, out, blocks, root);
  exchange(in, [&](int member) { return Block{0, member == root ? blocks[self_].bytes : 0}; });
  if (self_ == root) unpack(out, blocks);
}

void FlatAlgorithms::scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) {
  if (largest_of(blocks) > part_bytes_) return ClusterAlgorithms::scatter(in, blocks, out, root);
  exchange(in, [&](int member) { return self_ == root ? blocks[member] : Block{}; });
  copy_bytes(out, parts_[root], blocks[self_].bytes);
}

void FlatAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                                Blocks out_blocks, std::size_t largest) {
  if (largest > part_bytes_)
    return ClusterAlgorithms::all_to_all(in, in_blocks, out, out_blocks, largest);
  exchange(in, [&](int member) { return in_blocks[member]; });
  unpack(out, out_blocks);
}

}  // namespace platoon::collectives
