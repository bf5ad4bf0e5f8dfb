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
// The caller's thread puts a collective on the GPU and returns. Beside it, the Engine runs a task
// that compares the members' calls, waits for its end, and then hears the same from the others.
// That task detects failures, so it makes no CUDA call: any of them can block behind another
// thread's.
class Backend {
 public:
  virtual ~Backend() = default;

  // These two throw the worker's first failure. With `holds_stream`, later work in the caller's
  // stream waits for the operation.
  virtual std::shared_ptr<Task> start(const std::shared_ptr<Executor>& group, const Call& call,
                                      const Signature& signature, bool holds_stream) = 0;
  // `transfer` is the task that the call would have in host memory.
  virtual std::shared_ptr<Task> start_transfer(const std::shared_ptr<Task>& transfer,
                                               const Call& call) = 0;

  // Whether a send or a receive is unfinished.
  virtual bool has_transfers() const = 0;
  // Waits for the operations that have no handle.
  virtual void drain() = 0;
  // The worker has failed: releases its streams and aborts NCCL, in the background. It makes no
  // CUDA call.
  virtual void abandon() = 0;
  // Once the Engine has stopped.
  virtual void close() = 0;
};

std::shared_ptr<Backend> make_backend(Engine& engine);

}  // namespace platoon::collectives::gpu
