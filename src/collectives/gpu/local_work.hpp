#pragma once

// The GPU work of the training rules that involves no other worker: allocating, copying to and from
// the host, and element-wise updates. This header needs no CUDA, so src/worker can use it.

#include <cstddef>
#include <functional>
#include <memory>

#include <platoon/buffer.hpp>

#include "collectives/elements/update.hpp"

namespace platoon::collectives {
class Engine;
}

namespace platoon::collectives::gpu {

// The work runs in the caller's stream. Failures throw std::runtime_error.
class LocalWork {
 public:
  virtual ~LocalWork() = default;

  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  // Copies between the GPU and host memory, in either direction, and waits for the copy. While it
  // waits for the stream's earlier work it calls `check`, which may throw.
  virtual void copy(const ConstBuffer& from, const Buffer& to,
                    const std::function<void()>& check) = 0;
  // Launches the update kernel, and does not wait for it.
  virtual void update(Step step, const Update& update, CudaStream stream) = 0;
};

std::unique_ptr<LocalWork> make_local_work(Engine& engine);

// Returns once a stream of the GPU with this ordinal is idle. Meanwhile it calls `check`, which may
// throw.
void wait_for_stream(int ordinal, CudaStream stream, const std::function<void()>& check);

}  // namespace platoon::collectives::gpu
