#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "collectives/engine/engine.hpp"
#include "collectives/engine/executor.hpp"

namespace platoon::collectives::gpu {

// The Engine's side of one collective on GPU buffers. It compares the members' calls, and then
// watches the peers until it is told that the GPU has finished. It keeps the group alive.
class GpuOperation final : public Collective {
 public:
  // What the threads that use the GPU may still hold when the Engine has dropped the rest.
  using EndFlag = std::shared_ptr<std::atomic<bool>>;

  GpuOperation(Engine& engine, std::shared_ptr<Executor> group, const Signature& signature)
      : engine_(engine), group_(std::move(group)), signature_(signature) {}

  const Signature& signature() const override { return signature_; }
  void run() override;

  // The rest are for the caller's thread.
  const Executor& group() const { return *group_; }
  // Earlier operations have then finished, and every member has made this call.
  bool have_all_arrived() const { return have_all_arrived_; }
  const EndFlag& ended() const { return ended_; }

  // Has the Engine take a step with the other members, and waits for it. The step must make no
  // CUDA call.
  void take_step(const std::function<void(Executor&)>& step);
  template <class T>
  std::vector<T> all_gather(const T& mine) {
    std::vector<T> all;
    take_step([&](Executor& group) { all = group.all_gather(mine); });
    return all;
  }

 private:
  Engine& engine_;
  const std::shared_ptr<Executor> group_;
  const Signature signature_;
  std::atomic<bool> have_all_arrived_ = false;
  std::atomic<const std::function<void(Executor&)>*> step_ = nullptr;
  const EndFlag ended_ = std::make_shared<std::atomic<bool>>(false);
};

// Whatever stops an operation halfway leaves the peers out of step. So if `work` throws, this fails
// the worker, and throws its first failure or what the interrupt check threw.
void run_or_fail_worker(Engine& engine, const Signature& operation,
                        const std::function<void()>& work);

// The same on a lane's thread, where nothing is thrown.
void run_or_fail_worker_nothrow(Engine& engine, const Signature& operation,
                                const std::function<void()>& work);

}  // namespace platoon::collectives::gpu
