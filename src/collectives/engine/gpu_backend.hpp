#pragma once

// The interface through which the Engine runs operations on GPU buffers. gpu/backend.cpp implements
// it, or gpu/no_cuda.cpp in a build without CUDA.

#include <memory>

#include "collectives/calls/call.hpp"
#include "collectives/engine/task.hpp"

namespace platoon::collectives {
class Engine;
class Executor;
}  // namespace platoon::collectives

namespace platoon::collectives::gpu {

// A back end does not touch the GPU until the first operation on a GPU buffer.
//
// The caller's thread puts a collective on the GPU and returns. In parallel, the Engine runs a task
// that compares the members' calls, waits for the GPU work to end, and then passes a barrier with
// the other members. That task is what detects failures, so it makes no CUDA call: any CUDA call
// can block behind another thread's.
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
  // Called when the worker has failed. Releases its streams and aborts NCCL, in the background,
  // without making a CUDA call on this thread.
  virtual void abandon() = 0;
  // Frees the GPU resources. Called once the Engine has stopped.
  virtual void close() = 0;
};

std::shared_ptr<Backend> make_backend(Engine& engine);

}  // namespace platoon::collectives::gpu
