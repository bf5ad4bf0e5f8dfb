#include "collectives/cluster/inter_host_steps.hpp"

#include <bit>

namespace platoon::collectives {
namespace {

// One host's view of a binary tree of hosts, or of a chain, which is a tree with a fan-out of 1.
class Tree {
 public:
  Tree(InterHostSteps::Ranks ranks, int root, int host, bool chain)
      : ranks_(ranks),
        root_(root),
        fan_out_(chain ? 1 : 2),
        node_((host - root + size()) % size()) {}

  bool is_root() const { return node_ == 0; }
  int parent() const { return rank_at((node_ - 1) / fan_out_); }
  int children() const { return std::clamp(size() - first_child(), 0, fan_out_); }
  int child(int index) const { return rank_at(first_child() + index); }

 private:
  int size() const { return static_cast<int>(ranks_.size()); }
  int first_child() const { return node_ * fan_out_ + 1; }
  int rank_at(int node) const { return ranks_[(node + root_) % size()]; }

  InterHostSteps::Ranks ranks_;
  int root_;
  int fan_out_;
  int node_;
};

// The condition that a rank has joined the job. The first check blocks in the job's store, which
// answers as soon as the rank joins. Later checks poll, so that the Waiter can report a long wait
// and be interrupted.
class PeerJoined final : public Condition {
 public:
  PeerJoined(ucx::Network& network, int rank) : network_(network), rank_(rank) {}

  bool met() override {
    if (Clock::now() < next_check_) return false;
    if (network_.reach(rank_, short_wait_ends_)) return true;
    next_check_ = Clock::now() + std::chrono::milliseconds(100);
    return false;
  }
  std::vector<int> missing() override { return {rank_}; }
  bool needs_network() const override { return true; }

 private:
  ucx::Network& network_;
  const int rank_;
  const Clock::time_point short_wait_ends_ = Clock::now() + std::chrono::milliseconds(500);
  Clock::time_point next_check_;
};

}  // namespace

void await_join(EngineContext& context, int rank) {
  PeerJoined joined(*context.network, rank);
  context.waiter.wait(joined);
}

InterHostSteps::InterHostSteps(EngineContext& context, const GroupState& group_state,
                               RequestSet& requests, int host)
    : context_(context),
      group_state_(group_state),
      requests_(requests),
      host_(host),
      outgoing_(sizeof(Envelope) + context.tuning.inline_bytes),
      incoming_(
          std::max(sizeof(Envelope) + context.tuning.inline_bytes, context.tuning.segment_bytes)) {}

// This is recursive doubling. Each host beyond the largest power of two sends its data to a host
// within it, and gets the result back. A host forwards only what it has checked, so the last
// message that it receives proves that all hosts agree. Both partners of a step reduce in the same
// order, and so get the same bits.
void InterHostSteps::agree(Ranks ranks, std::size_t bytes, const Reduction* reduction) {
  envelope() = {group_state_.signature, bytes};
  const int hosts = static_cast<int>(ranks.size());
  const int paired = static_cast<int>(std::bit_floor(ranks.size()));
  if (host_ >= paired) {
    send_envelope(ranks[host_ - paired]);
    return receive_envelope(ranks[host_ - paired], true, nullptr);
  }
  const int extra = host_ + paired;
  if (extra < hosts) receive_envelope(ranks[extra], false, reduction);
  for (int distance = 1; distance < paired; distance *= 2) {
    const int partner = host_ ^ distance;
    send_envelope(ranks[partner]);
    receive_envelope(ranks[partner], partner < host_, reduction);
  }
  if (extra < hosts) {
    send_envelope(ranks[extra]);
    requests_.wait();
  }
}

void InterHostSteps::send_envelope(int rank) {
  if (group_state_.signature.kind == CallKind::join) await_join(context_, rank);
  requests_.send(rank, outgoing_.data(), sizeof(Envelope) + envelope().bytes);
}

void InterHostSteps::receive_envelope(int rank, bool theirs_first, const Reduction* reduction) {
  requests_.receive(rank, incoming_.data(), sizeof(Envelope) + context_.tuning.inline_bytes);
  requests_.wait();
  const Envelope& theirs = *reinterpret_cast<const Envelope*>(incoming_.data());
  if (theirs.signature != group_state_.signature) {
    throw_mismatch(context_.rank_map, group_state_.signature, rank, theirs.signature);
  }
  const std::byte* arrived = incoming_.data() + sizeof(Envelope);
  if (reduction != nullptr) {
    (*reduction)(inline_data(), theirs_first ? arrived : inline_data(),
                 theirs_first ? inline_data() : arrived, theirs.bytes);
  } else if (theirs.bytes > 0) {
    envelope().bytes = theirs.bytes;
    copy_bytes(inline_data(), arrived, theirs.bytes);
  }
}

// This is a ring all-reduce. Each slice goes round once to be reduced, ending on one host, and once
// more to be copied to the others.
void InterHostSteps::all_reduce(Ranks ranks, const std::byte* in, std::byte* out, std::size_t bytes,
                                const Reduction& reduction) {
  const int hosts = static_cast<int>(ranks.size());
  const int next = ranks[(host_ + 1) % hosts];
  const int previous = ranks[(host_ + hosts - 1) % hosts];
  const std::size_t stride = round_up(divide_up(bytes, hosts), kCacheLine);
  for (int step = 0; step < 2 * (hosts - 1); ++step) {
    const auto slice = [&](int behind) {
      return Block{0, bytes}.piece((host_ + 2 * hosts - behind) % hosts * stride, stride);
    };
    const Block sent = slice(step);
    const Block received = slice(step + 1);
    const bool summing = step < hosts - 1;
    requests_.receive(previous, summing ? incoming_.data() : out + received.offset, received.bytes);
    requests_.send(next, (step == 0 ? in : out) + sent.offset, sent.bytes);
    requests_.wait();
    if (summing) {
      reduction(out + received.offset, incoming_.data(), in + received.offset, received.bytes);
    }
  }
}

// The sends are left running, so that they overlap with the broadcast within this host and with the
// receive of the next segment. The caller must wait for the last sends.
void InterHostSteps::broadcast(Ranks ranks, int root, bool chain, std::byte* data,
                               std::size_t bytes) {
  const Tree tree(ranks, root, host_, chain);
  if (!tree.is_root()) requests_.receive(tree.parent(), data, bytes);
  requests_.wait();
  for (int i = 0; i < tree.children(); ++i) requests_.send(tree.child(i), data, bytes);
}

void InterHostSteps::reduce(Ranks ranks, int root, bool chain, std::byte* data, std::size_t bytes,
                            const Reduction& reduction) {
  const Tree tree(ranks, root, host_, chain);
  for (int i = 0; i < tree.children(); ++i) {
    requests_.receive(tree.child(i), incoming_.data(), bytes);
    requests_.wait();
    reduction(data, data, incoming_.data(), bytes);
  }
  if (!tree.is_root()) requests_.send(tree.parent(), data, bytes);
  requests_.wait();
}

}  // namespace platoon::collectives
