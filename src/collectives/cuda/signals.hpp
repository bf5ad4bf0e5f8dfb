#pragma once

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

// Orders the queues of one host's workers, through a counter for each ordered pair: how many
// signals one has sent the other. Counters are in host memory, so that releasing a stuck stream
// takes no CUDA call. Streams write and wait for them where the driver can do that, and otherwise
// the CPU does; the two ways mix freely. Peers are local ranks.
class StreamSignals {
 public:
  using Peers = std::span<const int>;

  StreamSignals(EngineContext& context, const CudaDevice& device, Queue& queue, bool wait_on_cpu);

  bool waits_on_cpu() const { return waits_on_cpu_; }
  // Why it does, unless it was asked to.
  const std::string& fallback_reason() const { return fallback_reason_; }

  // All of a team call this together, with idle queues, and lend it two bytes of GPU memory. It
  // returns what is wrong with this worker's waits on a stream, if anything.
  std::string try_stream_waits(Peers peers, std::byte* scratch);
  // While the queue is idle.
  void wait_on_cpu(const std::string& fallback_reason);

  // Once the work so far is done, signals each peer. Every signal of a pair is answered by one in
  // the other direction, so both keep the same count.
  void send(Peers peers);
  // Holds later work until each peer has sent as many signals as it has been sent.
  void await(Peers peers);

  // Makes every kernel on this host do nothing, and lets this worker's waits pass. Signals still
  // under way undo the latter, so call it until the queue is idle. Any thread may.
  void release();

  // How many workers have a worker's arena mapped.
  std::atomic<std::uint32_t>& importers_of(int worker) { return word(worker, kImporters); }

 private:
  // A worker's row holds these and then its counters. Only the first row's abort word is used.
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
