#pragma once

// Barriers between the CUDA streams of one host's workers. A "signal" here is an increment of a
// counter in shared host memory, not a POSIX signal.

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "collectives/cuda/queue.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives::cuda {

// Each ordered pair of workers has a counter of the signals that the first has sent to the second.
// The counters are in host memory, so that a stuck stream can be released without a CUDA call.
// Streams write and wait for the counters where the driver supports that, and otherwise the CPU
// does. Workers that use either way can work together. Peers are local ranks.
class StreamSignals {
 public:
  using Peers = std::span<const int>;

  StreamSignals(EngineContext& context, const CudaDevice& device, Queue& queue, bool wait_on_cpu);

  bool waits_on_cpu() const { return waits_on_cpu_; }
  // Why waits fell back to the CPU. It is empty if the user asked for that.
  const std::string& fallback_reason() const { return fallback_reason_; }

  // Times some barriers, and returns what is wrong with this worker's waits on a stream, or an
  // empty string. All members of an IpcGroup call this together, with idle queues. `scratch` is two
  // bytes of GPU memory.
  std::string try_stream_waits(Peers peers, std::byte* scratch);
  // Falls back to waiting on the CPU. The queue must be idle.
  void wait_on_cpu(const std::string& fallback_reason);

  // Signals each peer once the work now in the queue is done. Each peer must send a signal back, so
  // that both directions keep the same count.
  void send(Peers peers);
  // Makes later work in the queue wait until each peer has sent as many signals as this worker has
  // sent to it.
  void await(Peers peers);

  // Aborts: makes every kernel on this host do nothing, and lets this worker's waits pass. A peer's
  // late signal can block the waits again, so call this repeatedly until the queue is idle. Any
  // thread may call it.
  void release();

  // The number of other workers that have mapped the arena of `worker`.
  std::atomic<std::uint32_t>& importers_of(int worker) { return word(worker, kImporters); }

 private:
  // The shared memory has a row of 32-bit words for each worker, with these columns. Only the first
  // row's abort word is used.
  enum { kAbort, kImporters, kProbe, kCounters };

  std::atomic<std::uint32_t>& word(int row, int column) const;
  std::atomic<std::uint32_t>& counter(int from, int to) const { return word(from, kCounters + to); }
  void register_with_gpu(const CudaDevice& device);
  CUstreamBatchMemOpParams operation_on(const std::atomic<std::uint32_t>& target,
                                        CUstreamBatchMemOpType type, std::uint32_t value) const;
  CUresult submit();
  void wait_for_release() const;
  std::optional<Clock::duration> time_barrier(Peers peers, std::byte* scratch);

  Queue& queue_;
  const int self_;
  const std::size_t row_bytes_;
  Mapping memory_;
  std::shared_ptr<std::byte> registration_;
  CUdeviceptr device_address_ = 0;
  std::atomic<bool> waits_on_cpu_ = true;
  std::string fallback_reason_;
  std::vector<std::atomic<std::uint32_t>> sent_;
  std::vector<CUstreamBatchMemOpParams> batch_;
};

}  // namespace platoon::collectives::cuda
