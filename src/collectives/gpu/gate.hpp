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
class Gate {
 public:
  using Wait = cuda::Queue::Wait;
  // Held until it is destroyed.
  using Turn = std::shared_ptr<void>;

  // A send whose data is still on the GPU.
  class Send {
   public:
    virtual ~Send() = default;
    // Copies the data to host memory, unless it has left already. It needs a Visit.
    virtual void evacuate(const Wait& wait) = 0;
  };

  static Gate& of_this_process();

  // Any number of collectives have turns at once, each until the GPU has finished it.
  Turn enter_with_collective(const Wait& wait);
  bool has_collectives();
  // Waits for other messages. Gives null if a collective has a turn, since that one may be waiting
  // for a peer who has given this message its turn.
  Turn enter_with_message(const Wait& wait);

  void add_send(std::shared_ptr<Send> send);
  void remove_send(const Send& send);
  std::vector<std::shared_ptr<Send>> sends();

 private:
  std::mutex mutex_;
  int collectives_ = 0;
  bool has_message_ = false;
  std::vector<std::shared_ptr<Send>> sends_;
};

}  // namespace platoon::collectives::gpu
