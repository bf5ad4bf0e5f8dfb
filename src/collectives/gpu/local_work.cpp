#include "collectives/gpu/local_work.hpp"

#include <algorithm>
#include <thread>

#include "collectives/cuda/queue.hpp"
#include "collectives/engine/engine.hpp"

namespace platoon::collectives::gpu {
namespace {

using namespace cuda;

constexpr int kBlocksPerProcessor = 4;
constexpr auto kPollSleep = std::chrono::microseconds(50);

void poll_until_idle(CUstream stream, const std::function<void()>& check_caller) {
  for (auto inspected = Clock::now(); !is_ready(driver().StreamQuery(stream));) {
    std::this_thread::sleep_for(kPollSleep);
    if (Clock::now() - inspected < kInspectionInterval) continue;
    inspected = Clock::now();
    check_caller();
  }
}

class CudaLocalWork final : public LocalWork {
 public:
  explicit CudaLocalWork(Engine& engine)
      : engine_(engine), device_(engine.context().job->cuda_device()) {}

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    const ContextGuard context_guard(device_);
    return device_.allocate(bytes);
  }

  void copy(const ConstBuffer& from, const Buffer& to,
            const std::function<void()>& check_caller) override {
    if (from.bytes() == 0) return;
    const ContextGuard context_guard(device_);
    const ConstBuffer& on_gpu = from.is_on_gpu() ? from : to;
    device_.check_buffer(on_gpu);
    CudaDevice::check_stream(on_gpu.stream());
    // The stream may be waiting for other workers. Poll it first, because `copy_and_wait` cannot be
    // interrupted.
    poll_until_idle(on_gpu.stream(), check_caller);
    // If a failure is what released the stream, the buffer holds garbage, which must not reach the
    // central parameters.
    engine_.check_usable();
    CudaDevice::copy_and_wait(to.data(), from.data(), from.bytes(), on_gpu.stream());
  }

  void update(Step step, const Update& update, CudaStream stream) override {
    if (update.count == 0) return;
    const ContextGuard context_guard(device_);
    CudaDevice::check_stream(stream);
    for (const std::byte* array : update.arrays) {
      if (array != nullptr) device_.check_buffer({array, update.count, update.type, stream});
    }
    if (!kernels_) {
      kernels_ = load_kernels(device_);
      most_blocks_ =
          kBlocksPerProcessor * device_.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    }
    UpdateArguments arguments{step, update};
    void* parameters = &arguments;
    const auto blocks =
        std::min<std::size_t>(divide_up(update.count, kThreadsPerBlock), most_blocks_);
    check(driver().LaunchKernel(kernels_->update, blocks, 1, 1, kThreadsPerBlock, 1, 1, 0, stream,
                                &parameters, nullptr),
          "launch a kernel");
  }

 private:
  Engine& engine_;
  const CudaDevice device_;
  std::shared_ptr<const Kernels> kernels_;
  int most_blocks_ = 0;
};

}  // namespace

std::unique_ptr<LocalWork> make_local_work(Engine& engine) {
  return std::make_unique<CudaLocalWork>(engine);
}

void wait_for_stream(int ordinal, CudaStream stream, const std::function<void()>& check) {
  const ContextGuard context_guard{CudaDevice(ordinal)};
  poll_until_idle(stream, check);
}

}  // namespace platoon::collectives::gpu
