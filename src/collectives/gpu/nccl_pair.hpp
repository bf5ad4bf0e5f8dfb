#pragma once

// A two-rank NCCL communicator that carries the GPU sends between two workers.

#include <string>

#include "collectives/gpu/handshake.hpp"
#include "collectives/gpu/stream_aborter.hpp"

namespace platoon::collectives::gpu {

// One end of the pair. Both ends make the same calls, each while it holds a ContextGuard and a
// message's permit from the GpuArbiter.
class NcclPair {
 public:
  // Connects, and tests the connection with a real transfer each way. No other work on `stream` may
  // wait for a peer.
  NcclPair(const Handshake& handshake, const cuda::CudaDevice& device, CUstream stream,
           StreamAborter& aborter, const cuda::Queue::WaitFunction& wait);

  // Why the pair cannot be used, or an empty string. It is empty at both ends or at neither.
  const std::string& fault() const { return fault_; }
  // Sends or receives the message's data, and returns once both ends have finished.
  void move(const Handshake& handshake, const Message& message);

 private:
  // The three steps of connecting. Each returns a fault, or an empty string.
  std::string compare_versions(const Handshake& handshake) const;
  std::string connect(const Handshake& handshake, const cuda::CudaDevice& device,
                      StreamAborter& aborter);
  std::string self_test(const Handshake& handshake, const cuda::CudaDevice& device);
  // Either buffer may be null.
  void send_and_receive(const std::byte* sent, std::byte* received, std::size_t bytes);

  CUstream stream_;
  const cuda::Queue::WaitFunction wait_;
  // The peer's rank in the communicator.
  const int other_;
  nccl::Comm* communicator_ = nullptr;
  // The buffer of the self-test. It is kept because freeing it would wait for the whole GPU.
  std::shared_ptr<std::byte> tokens_;
  std::string fault_;
};

}  // namespace platoon::collectives::gpu
