#pragma once

#include <cstddef>
#include <span>

#include "collectives/calls/algorithms.hpp"
#include "collectives/cluster/wire.hpp"
#include "collectives/common/scratch.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// The steps between hosts, each taken by one rank from every host of a group. `ranks` are those
// global ranks in the order of their hosts.
class Team {
 public:
  using Ranks = std::span<const int>;

  // `host` is this host's place in that order.
  Team(Context& context, const Attendance& attendance, Wire& wire, int host);

  // Returns once every host is known to have made the same call. Up to Tuning::riding_bytes ride
  // along, put in `luggage` before and found there after: reduced over all hosts or, with no
  // reduction, copied from the one host whose `bytes` is not zero.
  void agree(Ranks ranks, std::size_t bytes, const Reduction* reduction);
  std::byte* luggage() const { return outgoing_.data() + sizeof(Envelope); }

  // These move at most a segment for each host. None of them divides.
  void all_reduce(Ranks ranks, const std::byte* in, std::byte* out, std::size_t bytes,
                  const Reduction& reduction);
  // These move at most a segment. A chain suits a long stream of them, and a tree a short one.
  void broadcast(Ranks ranks, int root, bool chain, std::byte* data, std::size_t bytes);
  void reduce(Ranks ranks, int root, bool chain, std::byte* data, std::size_t bytes,
              const Reduction& reduction);

 private:
  struct Envelope {
    Signature signature;
    std::uint64_t bytes;
  };

  Envelope& envelope() const { return *reinterpret_cast<Envelope*>(outgoing_.data()); }
  void send_envelope(int rank);
  void receive_envelope(int rank, bool theirs_first, const Reduction* reduction);

  Context& context_;
  const Attendance& attendance_;
  Wire& wire_;
  const int host_;
  Scratch outgoing_;
  Scratch incoming_;
};

}  // namespace platoon::collectives
