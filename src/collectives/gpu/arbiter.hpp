#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "collectives/cuda/queue.hpp"

namespace platoon::collectives::gpu {

// Keeps this process's messages from blocking each other, or its collectives, on the GPU. Streams
// may share a hardware queue, in which nothing passes work that waits for a peer, and messages come
// in no order that the ranks share. So:
//
// - A message goes to NCCL only while both ends have its turn, which no collective has meanwhile.
// - A collective that may have to wait for a peer is added only once no send needs the GPU, since
//   that peer may be waiting for the send.
//
// Any thread may call. Nothing here makes a CUDA call.
class GpuArbiter {
 public:
  using WaitFunction = cuda::Queue::WaitFunction;
  // Held until it is destroyed.
  using Permit = std::shared_ptr<void>;

  // A send whose data is still on the GPU.
  class PendingSend {
   public:
    virtual ~PendingSend() = default;
    // Copies the data to host memory, unless it has left already. It needs a Visit.
    virtual void copy_to_host(const WaitFunction& wait) = 0;
  };

  static GpuArbiter& of_this_process();

  // Any number of collectives have turns at once, each until the GPU has finished it.
  Permit acquire_for_collective(const WaitFunction& wait);
  bool has_collectives();
  // Waits for other messages. Gives null if a collective has a turn, since that one may be waiting
  // for a peer who has given this message its turn.
  Permit acquire_for_message(const WaitFunction& wait);

  void add_send(std::shared_ptr<PendingSend> send);
  void remove_send(const PendingSend& send);
  std::vector<std::shared_ptr<PendingSend>> sends();

 private:
  std::mutex mutex_;
  int collectives_ = 0;
  bool has_message_ = false;
  std::vector<std::shared_ptr<PendingSend>> sends_;
};

}  // namespace platoon::collectives::gpu
