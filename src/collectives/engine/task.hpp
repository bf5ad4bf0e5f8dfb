#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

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

// Takes a message in GPU memory along a route, which carries host memory alone.
class Stager {
 public:
  virtual ~Stager() = default;
  // As Route::advance.
  virtual bool advance(Route& route, Message& message) = 0;
  virtual bool waits_for_gpu() const = 0;
};

// An operation that has been handed to the Engine: a collective or, if that is null, a transfer.
struct Task {
  std::shared_ptr<Collective> collective;

  std::uint32_t group = 0;
  // A global rank.
  int peer = 0;
  Message message;
  // Null for a message in host memory.
  std::shared_ptr<Stager> stager;

  std::atomic<bool> succeeded = false;
};

}  // namespace platoon::collectives
