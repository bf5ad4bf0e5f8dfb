#pragma once

// The steps of a collective that cross the network: comparing signatures, a ring all-reduce, and a
// broadcast or reduce along a tree. ClusterAlgorithms builds its collectives from them.

#include <cstddef>
#include <span>
#include <vector>

#include "collectives/calls/algorithms.hpp"
#include "collectives/common/scratch.hpp"
#include "collectives/ucx/network.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// A group's sends and receives between hosts, which are started one by one and waited for together.
// Both ends know every size, so empty messages are skipped. Ranks are global.
class RequestSet final : Condition {
 public:
  RequestSet(EngineContext& context, ucx::TagChannel channel)
      : context_(context), channel_(channel) {}

  void send(int rank, const std::byte* data, std::size_t bytes) {
    // A full segment may be followed by more, so it waits for its receive instead of piling up
    // there.
    const ucx::SendMode mode =
        bytes < context_.tuning.segment_bytes ? ucx::SendMode::eager : ucx::SendMode::await_receive;
    if (bytes > 0) sends_.push_back(context_.network->send(rank, channel_, data, bytes, mode));
  }
  void receive(int rank, std::byte* data, std::size_t bytes) {
    if (bytes > 0) receives_.push_back(context_.network->receive(rank, channel_, data, bytes));
  }
  std::size_t outstanding() const { return sends_.size() + receives_.size(); }

  void wait() {
    sends_only_ = false;
    context_.waiter.wait(*this);
  }
  void wait_for_sends() {
    sends_only_ = true;
    context_.waiter.wait(*this);
  }

 private:
  bool met() override {
    const auto finished = [this](ucx::UcxRequest& request) {
      return context_.network->finished(request);
    };
    std::erase_if(sends_, finished);
    std::erase_if(receives_, finished);
    return sends_.empty() && (sends_only_ || receives_.empty());
  }
  std::vector<int> missing() override {
    std::vector<int> ranks;
    for (const auto* requests : {&sends_, &receives_}) {
      for (const ucx::UcxRequest& request : *requests) ranks.push_back(request.peer);
    }
    return ranks;
  }
  bool needs_network() const override { return true; }

  EngineContext& context_;
  const ucx::TagChannel channel_;
  std::vector<ucx::UcxRequest> sends_;
  std::vector<ucx::UcxRequest> receives_;
  bool sends_only_ = false;
};

// Waits until a rank of another host has joined the job, so that a send to it does not block.
void await_join(EngineContext& context, int rank);

// One rank from every host of a group takes each step. `ranks` lists those global ranks, in the
// order of the group's hosts.
class InterHostSteps {
 public:
  using Ranks = std::span<const int>;

  // `host` is this host's position among the group's hosts.
  InterHostSteps(EngineContext& context, const GroupState& group_state, RequestSet& requests,
                 int host);

  // Returns once every host is known to have made the same call, and throws Error if one has not.
  //
  // The messages also carry up to Tuning::inline_bytes of data. The caller writes it to
  // `inline_data()` and finds the result there. With a reduction, the data is reduced over all
  // hosts. Without one, it is copied from the one host whose `bytes` is not zero.
  void agree(Ranks ranks, std::size_t bytes, const Reduction* reduction);
  std::byte* inline_data() const { return outgoing_.data() + sizeof(Envelope); }

  // Takes at most one segment (Tuning::segment_bytes) per host. Here and in `reduce`, the reduction
  // must not divide: the caller divides an average in a step of its own.
  void all_reduce(Ranks ranks, const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction);
  // These two take at most one segment. With `chain` the hosts form a chain, which suits a long
  // series of segments. Otherwise they form a binary tree.
  void broadcast(Ranks ranks, int root, bool chain, std::byte* data, std::size_t bytes);
  void reduce(Ranks ranks, int root, bool chain, std::byte* data, std::size_t bytes,
              const Reduction& reduction);

 private:
  // Heads each message of `agree`, and is followed by `bytes` of inline data.
  struct Envelope {
    Signature signature;
    std::uint64_t bytes;
  };

  Envelope& envelope() const { return *reinterpret_cast<Envelope*>(outgoing_.data()); }
  void send_envelope(int rank);
  void receive_envelope(int rank, bool theirs_first, const Reduction* reduction);

  EngineContext& context_;
  const GroupState& group_state_;
  RequestSet& requests_;
  const int host_;
  Scratch outgoing_;
  Scratch incoming_;
};

}  // namespace platoon::collectives
