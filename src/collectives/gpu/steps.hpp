#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "collectives/engine/executor.hpp"
#include "collectives/engine/task.hpp"

namespace platoon::collectives::gpu {

// A collective of the Engine's that accompanies a call on GPU buffers. It keeps the group alive.
class Steps final : public Collective {
 public:
  Steps(std::shared_ptr<Executor> group, const Signature& signature, std::function<void()> take)
      : group_(std::move(group)), signature_(signature), take_(std::move(take)) {}

  const Signature& signature() const override { return signature_; }
  void run() override {
    group_->begin(signature_);
    group_->barrier();
    take_();
  }

 private:
  const std::shared_ptr<Executor> group_;
  const Signature signature_;
  const std::function<void()> take_;
};

// Waits for the GPU, on the Engine's driver. It counts on every other member, since none can leave
// before a step that this one has yet to take.
inline void wait_for_gpu(Waiter& waiter, const Executor& group,
                         const std::function<bool()>& is_ready) {
  struct Polled final : Condition {
    Polled(const Executor& of, const std::function<bool()>& test) : group(of), is_ready(test) {}
    bool met() override { return is_ready(); }
    bool needs_polling() const override { return true; }
    std::vector<int> missing() override {
      std::vector<int> others = group.attendance().members;
      others.erase(others.begin() + group.rank());
      return others;
    }
    const Executor& group;
    const std::function<bool()>& is_ready;
  } condition(group, is_ready);
  waiter.wait(condition);
}

}  // namespace platoon::collectives::gpu
