#pragma once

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

// Sends and receives of GPU data. An envelope in host memory finds the other end, as any message
// does. The two ends then move the data by NCCL or, if it is small or NCCL cannot take it now,
// through host memory.
class GpuTransfers {
 public:
  // It keeps count of its transfers in `unfinished`, and its destructor waits for them. One thread
  // at a time calls, during a Visit.
  GpuTransfers(Engine& engine, const cuda::CudaDevice& device, StreamAborter& aborter,
               std::atomic<int>& unfinished);

  // `transfer` is the task that the call would have in host memory, and `stream` its buffer's.
  std::shared_ptr<Task> start(const std::shared_ptr<Task>& transfer, CUstream stream);

 private:
  class GpuTransfer;
  // Group, peer, whether it sends, and tag.
  using Key = std::tuple<std::uint32_t, int, bool, std::uint64_t>;

  Engine& engine_;
  const cuda::Queue::WaitFunction wait_ = [this](const auto& is_ready) { engine_.poll(is_ready); };
  const cuda::CudaDevice device_;
  StreamAborter& aborter_;
  const GpuLocation location_;
  // Nothing on it waits for a peer that is not ready.
  const cuda::Owned<CUstream> stream_;
  std::uint32_t sends_ = 0;
  std::atomic<int>& unfinished_;
  std::atomic<bool> has_reported_fallback_ = false;
  // By global rank. They belong to whoever has a message's turn at the Gate.
  std::map<int, NcclPair> pairs_;
  // Copies of received data to the GPU, apart so that no sender waits for one.
  SerialQueues<Key> deliveries_;
  // Its jobs use all of the above.
  SerialQueues<Key> transfers_;
};

}  // namespace platoon::collectives::gpu
