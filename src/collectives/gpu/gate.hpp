#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "collectives/cuda/queue.hpp"

namespace platoon::collectives::gpu {

// Keeps this process's collectives and messages, of all groups, from blocking each other on the
// GPU. Streams may share a hardware queue, in which nothing passes work that waits for a peer.
// Collectives come in a common order and messages do not, so:
//
// - A message goes to NCCL only while both ends hold their gates and have no collective on the GPU.
// - A collective that may have to wait for a peer is added only once no send needs the GPU, since
//   that peer may be waiting for the send.
//
// Any thread may call, during a Visit.
class Gate {
 public:
  using Wait = cuda::Queue::Wait;
  // Held until it is destroyed.
  using Turn = std::shared_ptr<void>;

  // A send whose data is still on the GPU.
  class Send {
   public:
    // Copies the data to host memory, unless it has left already.
    virtual void evacuate(const Wait& wait) = 0;

   protected:
    ~Send() = default;
  };

  static Gate& of_this_process();

  void add_queue(CUstream stream);
  void remove_queue(CUstream stream);
  bool has_collectives();

  // Any number of threads may be adding collectives, or one may be moving a message. A message's
  // turn starts even if earlier collectives are unfinished.
  Turn enter_with_collective(const Wait& wait);
  Turn enter_with_message(const Wait& wait);

  void add_send(std::shared_ptr<Send> send);
  void remove_send(const Send& send);
  std::vector<std::shared_ptr<Send>> sends();

 private:
  std::mutex mutex_;
  std::vector<CUstream> queues_;
  int adding_ = 0;
  bool has_message_ = false;
  std::vector<std::shared_ptr<Send>> sends_;
};

}  // namespace platoon::collectives::gpu
