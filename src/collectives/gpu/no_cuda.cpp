// Replaces the rest of this folder in a build without the CUDA toolkit. Any use of a GPU buffer is
// an error that says how to build with CUDA.

#include <stdexcept>

#include "collectives/engine/engine.hpp"
#include "collectives/engine/gpu_backend.hpp"
#include "collectives/gpu/local_work.hpp"

namespace platoon::collectives::gpu {
namespace {

class NoBackend final : public Backend {
 public:
  explicit NoBackend(Engine& engine) : engine_(engine) {}

  std::shared_ptr<Task> start(const std::shared_ptr<Executor>&, const Call& call, const Signature&,
                              bool) override {
    refuse(call);
  }
  std::shared_ptr<Task> start_transfer(const std::shared_ptr<Task>&, const Call& call) override {
    refuse(call);
  }
  bool has_transfers() const override { return false; }
  void drain() override {}
  void abandon() override {}
  void close() override {}

 private:
  [[noreturn]] void refuse(const Call& call) {
    engine_.refuse(name_of(call.kind, call.form),
                   "passed a GPU buffer, but its libplatoon was built without CUDA; build Platoon "
                   "with the CUDA toolkit's nvcc in PATH");
  }

  Engine& engine_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(Engine& engine) {
  return std::make_shared<NoBackend>(engine);
}

std::unique_ptr<LocalWork> make_local_work(Engine& /*engine*/) {
  throw std::runtime_error(
      "GPU buffers need a libplatoon built with CUDA; build Platoon with the CUDA toolkit's nvcc "
      "in PATH");
}

// There is nothing to wait for, because this build puts no work on any stream.
void wait_for_stream(int /*ordinal*/, CudaStream /*stream*/,
                     const std::function<void()>& /*check*/) {}

}  // namespace platoon::collectives::gpu
