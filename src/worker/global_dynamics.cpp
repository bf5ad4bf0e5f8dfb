// Implements the public GlobalDynamics: the synchronous rules SGD, EASGD and Downpour, each as an
// all-reduce with element-wise steps around it.

#include <fmt/core.h>
#include <platoon/global_dynamics.hpp>

#include "collectives/access.hpp"
#include "worker/packing.hpp"
#include "worker/updates.hpp"

namespace platoon {

using worker::Step;

class GlobalDynamics::State : public Group {
 public:
  explicit State(const Group& group) : Group(group) {}

  // Runs the local part of a rule. If that throws, the worker fails, as it would in any collective.
  // Otherwise the other workers' call would be paired with this worker's next one.
  void do_locally(std::string_view rule, const auto& work) {
    engine().check_usable();
    try {
      work();
    } catch (const std::exception& error) {
      engine().refuse(rule, fmt::format("could not apply the rule: {}", error.what()));
    }
  }

  void update(Step step, worker::BufferLists lists, double alpha = 0) {
    worker::update(step, lists, alpha, is_on_gpu(*lists.begin()) ? &gpu() : nullptr);
  }

  // Returns scratch buffers with the types, counts and kind of memory of `buffers`. In host memory
  // they come from the shared heap, so the workers of a host reduce them without staging.
  std::vector<Buffer> scratch_like(std::span<const Buffer> buffers) {
    const worker::Packing packing(buffers);
    const bool on_gpu = is_on_gpu(buffers);
    if (!scratch_ || packing.bytes > scratch_bytes_ || on_gpu != scratch_is_on_gpu_) {
      scratch_.reset();
      scratch_bytes_ = std::max<std::size_t>(packing.bytes, 1);
      scratch_is_on_gpu_ = on_gpu;
      scratch_ = on_gpu ? gpu().allocate(scratch_bytes_)
                        : engine().context().heap.allocate(scratch_bytes_);
    }
    std::vector<Buffer> views = packing.views(static_cast<std::byte*>(scratch_.get()));
    if (!on_gpu) return views;
    for (Buffer& view : views) view = {view.data(), view.count(), view.type(), buffers[0].stream()};
    return views;
  }

 private:
  static bool is_on_gpu(std::span<const Buffer> buffers) {
    return !buffers.empty() && buffers[0].is_on_gpu();
  }
  collectives::Engine& engine() { return *detail::Access::engine_of(*this); }
  collectives::gpu::LocalWork& gpu() {
    if (!gpu_) gpu_ = collectives::gpu::make_local_work(engine());
    return *gpu_;
  }

  std::unique_ptr<collectives::gpu::LocalWork> gpu_;
  std::shared_ptr<void> scratch_;
  std::size_t scratch_bytes_ = 0;
  bool scratch_is_on_gpu_ = false;
};

namespace {

void check_op(Op op) {
  if (op != Op::sum && op != Op::average) throw Error("its reduction must be a sum or an average");
}

}  // namespace

GlobalDynamics::GlobalDynamics(const Group& group) : state_(std::make_unique<State>(group)) {}
GlobalDynamics::~GlobalDynamics() = default;

void GlobalDynamics::sgd(std::span<const Buffer> updates, Op op) {
  state_->do_locally("SGD", [&] { check_op(op); });
  state_->grouped_all_reduce(updates, op);
}

void GlobalDynamics::easgd(std::span<const Buffer> local, std::span<const Buffer> central,
                           double alpha) {
  std::vector<Buffer> pulls;
  state_->do_locally("EASGD", [&] {
    pulls = state_->scratch_like(local);
    state_->update(Step::pull, {local, central, pulls}, alpha);
  });
  state_->grouped_all_reduce(pulls, Op::sum);
  state_->do_locally("EASGD", [&] { state_->update(Step::add, {central, pulls}); });
}

void GlobalDynamics::downpour(std::span<const Buffer> local, std::span<const Buffer> accumulated,
                              std::span<const Buffer> global, Op op) {
  state_->do_locally("Downpour", [&] {
    check_op(op);
    worker::check_update(Step::downpour, {local, global, accumulated});
  });
  state_->grouped_all_reduce(accumulated, op);
  state_->do_locally("Downpour", [&] {
    state_->update(Step::downpour, {local, global, accumulated});
  });
}

}  // namespace platoon
