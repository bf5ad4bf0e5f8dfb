#pragma once

// Sends and receives of GPU data. An envelope in host memory is matched with the other end like any
// message (see handshake.hpp). The two ends then move the data with NCCL or, if it is small or NCCL
// cannot take it now, through host memory.

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>

#include "collectives/common/threads.hpp"
#include "collectives/engine/engine.hpp"
#include "collectives/gpu/location.hpp"
#include "collectives/gpu/nccl_pair.hpp"

namespace platoon::collectives::gpu {

// One thread at a time may call, and it must hold a ContextGuard.
class GpuTransfers {
 public:
  // The object keeps the number of its unfinished transfers in `unfinished`, and its destructor
  // waits for them.
  GpuTransfers(Engine& engine, const cuda::CudaDevice& device, StreamAborter& aborter,
               std::atomic<int>& unfinished);

  // Returns the task that the caller waits for. `transfer` is the task that the call would have in
  // host memory, and becomes the envelope. `stream` is the buffer's stream.
  std::shared_ptr<Task> start(const std::shared_ptr<Task>& transfer, CUstream stream);

 private:
  class GpuTransfer;
  // The group, the peer, whether this end sends, and the tag. Transfers with one key run in order.
  using Key = std::tuple<std::uint32_t, int, bool, std::uint64_t>;

  Engine& engine_;
  const cuda::Queue::WaitFunction wait_ = [this](const auto& is_ready) { engine_.poll(is_ready); };
  const cuda::CudaDevice device_;
  StreamAborter& aborter_;
  const GpuLocation location_;
  // Work on this stream waits only for a peer that is known to be ready.
  const cuda::Owned<CUstream> stream_;
  std::uint32_t sends_ = 0;
  std::atomic<int>& unfinished_;
  std::atomic<bool> has_reported_fallback_ = false;
  // The communicator for each peer, by global rank. Only the thread that holds a message's permit
  // from the GpuArbiter may use them.
  std::map<int, NcclPair> pairs_;
  // Copies received data to the GPU. It is separate from `transfers_`, so that no sender has to
  // wait for such a copy.
  SerialQueues<Key> deliveries_;
  // Declared last, so that its work ends before the members that it uses are destroyed.
  SerialQueues<Key> transfers_;
};

}  // namespace platoon::collectives::gpu
