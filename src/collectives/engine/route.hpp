#pragma once

// The transport of sends and receives in host memory. A Route carries messages in one direction
// between two ranks: through shared memory within a host, and through UCX between hosts.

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
  // Whether the header has been sent or received.
  bool announced = false;
  // The number of data bytes that have been sent or received.
  std::size_t moved = 0;

  bool is_send() const { return signature.kind == CallKind::send; }
  std::uint64_t tag() const { return signature.layout; }
  bool finished() const { return announced && moved == bytes; }
};

// Precedes the data of each message.
struct MessageHeader {
  Signature signature;
  std::uint64_t bytes = 0;
};

// The sending or the receiving end of a route. It carries one message at a time, and never blocks.
class Route {
 public:
  virtual ~Route() = default;

  // Returns the header of the next message, if it has arrived. Only the receiving end calls this,
  // between messages.
  virtual std::optional<MessageHeader> peek() = 0;
  // Moves as much of the message as it can now, and returns whether it made progress. A receive
  // must follow a `peek`, and have the size that its header gave.
  virtual bool advance(Message& message) = 0;
};

// `peer` is a global rank.
std::unique_ptr<Route> open_route(EngineContext& context, std::uint32_t group, int peer,
                                  bool sending);

}  // namespace platoon::collectives
