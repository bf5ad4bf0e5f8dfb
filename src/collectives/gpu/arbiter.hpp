#pragma once

// Keeps this process's GPU sends and receives from deadlocking with each other or with its
// collectives.
//
// CUDA streams may share a hardware queue, in which no work passes work that waits for a peer.
// Collectives are safe because all ranks start them in the same order, but messages have no such
// order. Two rules therefore apply:
//
// - A message goes to NCCL only while both ends hold a permit for it. A message's permit excludes
//   other messages and all collectives.
// - A collective that may have to wait for a peer is added only once no send still needs the GPU,
//   because that peer may be waiting for the send.

#include <memory>
#include <mutex>
#include <vector>

#include "collectives/cuda/queue.hpp"

namespace platoon::collectives::gpu {

// Any thread may call any method. The arbiter makes no CUDA call.
class GpuArbiter {
 public:
  using WaitFunction = cuda::Queue::WaitFunction;
  // A permit is released when its last copy is destroyed.
  using Permit = std::shared_ptr<void>;

  // A send whose data is still on the GPU.
  class PendingSend {
   public:
    virtual ~PendingSend() = default;
    // Copies the data to host memory, unless it has left the GPU already. The caller must hold a
    // ContextGuard.
    virtual void copy_to_host(const WaitFunction& wait) = 0;
  };

  static GpuArbiter& of_this_process();

  // Waits until no message holds a permit. Any number of collectives may hold permits at once, each
  // until the GPU has finished it.
  Permit acquire_for_collective(const WaitFunction& wait);
  bool has_collectives();
  // Waits until no other message holds a permit. Returns null if a collective holds one: that
  // collective may be waiting for a peer that has already given its permit to this message.
  Permit acquire_for_message(const WaitFunction& wait);

  // The list of pending sends, which a collective consults for the second rule.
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
