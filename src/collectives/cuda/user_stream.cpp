#include "collectives/cuda/user_stream.hpp"

#include "collectives/cuda/device.hpp"

namespace platoon::collectives::cuda {

struct UserStream::State {
  CudaDevice device;
  Owned<CUstream> stream;
};

UserStream::UserStream(int ordinal) {
  const CudaDevice device(ordinal);
  const ContextGuard context_guard(device);
  state_ = std::make_shared<State>(State{device, device.make_stream()});
}

CudaStream UserStream::get() const { return state_->stream.get(); }

std::shared_ptr<std::byte> UserStream::allocate(std::size_t bytes) const {
  const ContextGuard context_guard(state_->device);
  return state_->device.allocate(bytes);
}

std::shared_ptr<std::byte> UserStream::allocate_pinned(std::size_t bytes) const {
  const ContextGuard context_guard(state_->device);
  return state_->device.allocate_pinned(bytes);
}

void UserStream::copy(void* to, const void* from, std::size_t bytes) const {
  const ContextGuard context_guard(state_->device);
  check(driver().MemcpyAsync(address_of(to), address_of(from), bytes, get()), "copy GPU memory");
}

void UserStream::synchronize() const {
  const ContextGuard context_guard(state_->device);
  check(driver().StreamSynchronize(get()), "finish work on the GPU");
}

}  // namespace platoon::collectives::cuda
