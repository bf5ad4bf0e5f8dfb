#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "collectives/calls/signature.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// One send or receive, and how far it has got.
struct Message {
  Signature signature;
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  bool announced = false;
  std::size_t moved = 0;

  bool is_send() const { return signature.kind == Kind::send; }
  bool finished() const { return announced && moved == bytes; }
};

// One end of the way from one member of a group to another. It carries one message at a time,
// signature first, and never blocks.
class Route {
 public:
  virtual ~Route() = default;

  // Returns whether the message got further. Throws if the sender's signature does not match.
  virtual bool advance(Message& message) = 0;
};

// `peer` is a global rank.
std::unique_ptr<Route> open_route(Context& context, std::uint32_t group, int peer, bool sending);

}  // namespace platoon::collectives
