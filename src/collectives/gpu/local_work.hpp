#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include <platoon/buffer.hpp>

#include "collectives/elements/update.hpp"

namespace platoon::collectives {
class Engine;
}

namespace platoon::collectives::gpu {

// What the training rules do on this worker's GPU with no other worker taking part. It runs in the
// caller's stream. Failures throw std::runtime_error.
class LocalWork {
 public:
  virtual ~LocalWork() = default;

  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  // Between the GPU and host memory, either way. Returns once it is done, and until the stream has
  // come that far calls `check`, which may throw.
  virtual void copy(const ConstBuffer& from, const Buffer& to,
                    const std::function<void()>& check) = 0;
  // Returns at once.
  virtual void update(Step step, const Update& update, CudaStream stream) = 0;
};

std::unique_ptr<LocalWork> make_local_work(Engine& engine);

// Returns once a stream of that GPU is idle, and meanwhile calls `check`, which may throw.
void wait_for_stream(int ordinal, CudaStream stream, const std::function<void()>& check);

}  // namespace platoon::collectives::gpu
