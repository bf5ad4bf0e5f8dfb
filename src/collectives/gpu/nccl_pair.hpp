#pragma once

#include <string>

#include "collectives/gpu/conversation.hpp"
#include "collectives/gpu/rescue.hpp"

namespace platoon::collectives::gpu {

// One end of the communicator that carries the messages of two workers. Both ends make the same
// calls, during a Visit and a message's turn at the Gate.
class NcclPair {
 public:
  // Connects, and proves the connection with a real transfer each way. Nothing else uses `stream`
  // to wait for a peer.
  NcclPair(const Conversation& talk, const cuda::Device& device, CUstream stream, Rescue& rescue,
           const cuda::Queue::Wait& wait);

  // Why it cannot be used. It is empty at both ends, or at neither.
  const std::string& fault() const { return fault_; }
  // Returns once both ends have finished.
  void move(const Conversation& talk, const Message& message);

 private:
  std::string compare_versions(const Conversation& talk) const;
  std::string connect(const Conversation& talk, const cuda::Device& device, Rescue& rescue);
  std::string prove(const Conversation& talk, const cuda::Device& device);
  // Either buffer may be null.
  void send_and_receive(const std::byte* sent, std::byte* received, std::size_t bytes);

  CUstream stream_;
  const cuda::Queue::Wait wait_;
  // The peer's rank in the communicator.
  const int other_;
  nccl::Comm* communicator_ = nullptr;
  // Freeing it would wait for the whole GPU.
  std::shared_ptr<std::byte> tokens_;
  std::string fault_;
};

}  // namespace platoon::collectives::gpu
