#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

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

  bool is_send() const { return signature.kind == CallKind::send; }
  std::uint64_t tag() const { return signature.layout; }
  bool finished() const { return announced && moved == bytes; }
};

// What goes ahead of a message's data.
struct MessageHeader {
  Signature signature;
  std::uint64_t bytes = 0;
};

// One end of the way from one member of a group to another. It carries one message at a time, and
// never blocks.
class Route {
 public:
  virtual ~Route() = default;

  // For the receiving end, between messages: the next one's header, if that has come.
  virtual std::optional<MessageHeader> peek() = 0;
  // Returns whether the message got further. A receive starts after `peek`, with the size it gave.
  virtual bool advance(Message& message) = 0;
};

// `peer` is a global rank.
std::unique_ptr<Route> open_route(EngineContext& context, std::uint32_t group, int peer,
                                  bool sending);

}  // namespace platoon::collectives
