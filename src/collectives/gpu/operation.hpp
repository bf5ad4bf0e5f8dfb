#pragma once

// The CPU's side of a GPU operation: the task that the Engine runs beside a collective's GPU work,
// and the functions that turn an error in an operation into the worker's failure.

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "collectives/engine/engine.hpp"
#include "collectives/engine/executor.hpp"

namespace platoon::collectives::gpu {

// Compares the members' calls, and then watches the peers until it is told that the GPU has
// finished. It keeps the group alive.
class GpuOperation final : public Collective {
 public:
  // Set once the GPU has finished. It is shared, because the thread that sets it may outlive the
  // operation.
  using EndFlag = std::shared_ptr<std::atomic<bool>>;

  GpuOperation(Engine& engine, std::shared_ptr<Executor> group, const Signature& signature)
      : engine_(engine), group_(std::move(group)), signature_(signature) {}

  const Signature& signature() const override { return signature_; }
  void run() override;

  // The remaining methods are for the thread that made the call.
  const Executor& group() const { return *group_; }
  // Whether every member has made this call. If so, earlier operations have finished.
  bool have_all_arrived() const { return have_all_arrived_; }
  const EndFlag& ended() const { return ended_; }

  // Has the Engine's thread run `step`, in which the members communicate through host memory, and
  // waits for it. The step must make no CUDA call.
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

// Runs `work`. An operation that stops halfway leaves the peers out of step, so if `work` throws,
// this fails the worker. It then throws the worker's first failure, or what the user's interrupt
// check threw.
void run_or_fail_worker(Engine& engine, const Signature& operation,
                        const std::function<void()>& work);

// The same for a helper thread, which must not throw.
void run_or_fail_worker_nothrow(Engine& engine, const Signature& operation,
                                const std::function<void()>& work);

}  // namespace platoon::collectives::gpu
