#include "collectives/gpu/operation.hpp"

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives::gpu {
namespace {

// Waits for a predicate that the GPU or another thread makes true. It lists every other member as
// missing, so that the exit of any is an error: none may leave before the final barrier.
class PolledCondition final : public Condition {
 public:
  PolledCondition(const Executor& group, std::function<bool()> test)
      : group_(group), test_(std::move(test)) {}

  bool met() override { return test_(); }
  bool needs_polling() const override { return true; }
  std::vector<int> missing() override {
    std::vector<int> others = group_.group_state().members;
    others.erase(others.begin() + group_.rank());
    return others;
  }

 private:
  const Executor& group_;
  const std::function<bool()> test_;
};

// How long a GPU error is held back, in case news of a dead peer explains it.
constexpr std::chrono::seconds kGraceAfterError{1};

// Reading the arena of a worker that has died can fail before the agent has reported that death. So
// this waits a moment, and adds the likely cause to the error.
std::string blame_a_dead_peer(Engine& engine, const std::string& error) {
  const EngineContext& context = engine.context();
  const Clock::time_point end = Clock::now() + kGraceAfterError;
  engine.poll([&] { return context.rank_map.local_participants() == 1 || Clock::now() >= end; });
  for (const int rank : context.rank_map.participants()) {
    if (!context.rank_map.is_local(rank) || !context.job->has_ended(rank)) continue;
    return fmt::format("{}; {} has exited, which may be why", error,
                       context.rank_map.describe(rank));
  }
  return error;
}

}  // namespace

// The final barrier proves that no member's GPU work was aborted, and so that the data from it is
// right. It also keeps each member, and its arena, alive until all have finished.
void GpuOperation::run() {
  Waiter& waiter = engine_.context().waiter;
  group_->begin(signature_);
  group_->barrier();
  have_all_arrived_ = true;
  PolledCondition step_or_end(*group_, [this] { return *ended_ || step_ != nullptr; });
  for (waiter.wait(step_or_end); !*ended_; waiter.wait(step_or_end)) {
    (*step_)(*group_);
    step_ = nullptr;
  }
  waiter.check_health();
  group_->barrier();
}

void GpuOperation::take_step(const std::function<void(Executor&)>& step) {
  step_ = &step;
  engine_.poll([this] { return step_ == nullptr; });
}

void run_or_fail_worker(Engine& engine, const Signature& operation,
                        const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (engine.was_interrupted()) throw;
    engine.report(name_of(operation.kind, operation.form), error.what());
  } catch (const std::exception& error) {
    if (engine.was_interrupted()) throw;
    engine.refuse(name_of(operation.kind, operation.form),
                  "failed: " + blame_a_dead_peer(engine, error.what()));
  }
}

void run_or_fail_worker_nothrow(Engine& engine, const Signature& operation,
                                const std::function<void()>& work) {
  try {
    run_or_fail_worker(engine, operation, work);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the Engine keeps the failure
  }
}

}  // namespace platoon::collectives::gpu
