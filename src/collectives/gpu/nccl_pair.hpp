#pragma once

#include <string>

#include "collectives/gpu/handshake.hpp"
#include "collectives/gpu/stream_aborter.hpp"

namespace platoon::collectives::gpu {

// One end of the communicator that carries the messages of two workers. Both ends make the same
// calls, during a Visit and a message's turn at the Gate.
class NcclPair {
 public:
  // Connects, and proves the connection with a real transfer each way. Nothing else uses `stream`
  // to wait for a peer.
  NcclPair(const Handshake& handshake, const cuda::CudaDevice& device, CUstream stream,
           StreamAborter& aborter, const cuda::Queue::WaitFunction& wait);

  // Why it cannot be used. It is empty at both ends, or at neither.
  const std::string& fault() const { return fault_; }
  // Returns once both ends have finished.
  void move(const Handshake& handshake, const Message& message);

 private:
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
  // Freeing it would wait for the whole GPU.
  std::shared_ptr<std::byte> tokens_;
  std::string fault_;
};

}  // namespace platoon::collectives::gpu
