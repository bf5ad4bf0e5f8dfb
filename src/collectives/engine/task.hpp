#pragma once

// The unit of work that callers hand to the Engine, and on which a Handle waits.

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "collectives/calls/signature.hpp"
#include "collectives/engine/route.hpp"

namespace platoon::collectives {

// One collective call, ready to run.
class Collective {
 public:
  virtual ~Collective() = default;
  virtual const Signature& signature() const = 0;
  virtual void run() = 0;
};

// A task is a collective or, if `collective` is null, a send or a receive.
struct Task {
  // Gives the message memory that lasts as long as the task.
  void own_data(std::size_t bytes) {
    storage = std::make_unique_for_overwrite<std::byte[]>(bytes);
    message.data = storage.get();
    message.bytes = bytes;
  }

  std::shared_ptr<Collective> collective;

  // The next five members describe a send or a receive.
  std::uint32_t group = 0;
  // The other end's global rank. A receive from any of `senders` sets it when its message arrives.
  int peer = 0;
  std::vector<int> senders;
  Message message;
  std::unique_ptr<std::byte[]> storage;

  std::atomic<bool> succeeded = false;
};

}  // namespace platoon::collectives
