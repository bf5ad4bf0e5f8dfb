#include "collectives/gpu/operation.hpp"

namespace platoon::collectives::gpu {
namespace {

// It counts on every other member, since none can leave before a step that this one has yet to
// take.
class WhileAllStay final : public Condition {
 public:
  WhileAllStay(const Executor& group, std::function<bool()> test)
      : group_(group), test_(std::move(test)) {}

  bool met() override { return test_(); }
  bool needs_polling() const override { return true; }
  std::vector<int> missing() override {
    std::vector<int> others = group_.attendance().members;
    others.erase(others.begin() + group_.rank());
    return others;
  }

 private:
  const Executor& group_;
  const std::function<bool()> test_;
};

}  // namespace

// The last barrier vouches that no member's work was cut short, and so that what came from it is
// right. It also keeps each member, and its arena, there until all have finished.
void Operation::run() {
  Waiter& waiter = engine_.context().waiter;
  group_->begin(signature_);
  group_->barrier();
  have_all_arrived_ = true;
  WhileAllStay news(*group_, [this] { return *ended_ || step_ != nullptr; });
  for (waiter.wait(news); !*ended_; waiter.wait(news)) {
    (*step_)(*group_);
    step_ = nullptr;
  }
  waiter.check_health();
  group_->barrier();
}

void Operation::take_step(const std::function<void(Executor&)>& step) {
  step_ = &step;
  engine_.poll([this] { return step_ == nullptr; });
}

}  // namespace platoon::collectives::gpu
