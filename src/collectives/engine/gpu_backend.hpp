#pragma once

#include <memory>

#include "collectives/calls/call.hpp"
#include "collectives/engine/task.hpp"

namespace platoon::collectives {
class Engine;
class Executor;
}  // namespace platoon::collectives

namespace platoon::collectives::gpu {

// A worker's operations on GPU buffers. It touches no GPU before the first.
//
// The caller's thread puts an operation on the GPU and returns. Beside it, the Engine runs a task
// that compares the members' calls, watches for its end, and then hears the same from the others.
class Backend {
 public:
  virtual ~Backend() = default;

  // These two throw the worker's first failure. With `holds_stream`, later work in the caller's
  // stream waits for the operation.
  virtual std::shared_ptr<Task> start(const std::shared_ptr<Executor>& group, const Call& call,
                                      const Signature& signature, bool holds_stream) = 0;
  virtual std::shared_ptr<Stager> stage(const Task& transfer, const Call& call) = 0;

  // Waits for the operations that have no handle.
  virtual void drain() = 0;
  // The worker has failed: releases its streams and aborts NCCL, in the background.
  virtual void abandon() = 0;
  // Once the Engine has stopped.
  virtual void close() = 0;
};

std::shared_ptr<Backend> make_backend(Engine& engine);

}  // namespace platoon::collectives::gpu
