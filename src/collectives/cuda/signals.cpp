#include "collectives/cuda/signals.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include <fmt/core.h>

namespace platoon::collectives::cuda {
namespace {

// Counters are compared modulo 2^32. They start near the end of their range, so that every job
// exercises the wrap-around at once, and not only a long job after days.
constexpr std::uint32_t kFirstCount = 0xffffff00;
constexpr std::uint32_t kFarAhead = 1U << 30;

// This is far longer than the time slices of a busy GPU add up to.
constexpr std::chrono::seconds kBarrierDeadline{2};
constexpr std::chrono::seconds kReleaseDeadline{10};
constexpr int kTrialBarriers = 7;
// Waiting on the CPU makes calls block, so it is chosen only if a barrier between streams takes
// kWorstSlowdown times as long, plus kHarmlessDelay.
constexpr int kWorstSlowdown = 3;
constexpr std::chrono::milliseconds kHarmlessDelay{3};

}  // namespace

StreamSignals::StreamSignals(EngineContext& context, const CudaDevice& device, Queue& queue,
                             bool wait_on_cpu)
    : queue_(queue),
      self_(context.rank_map.local_rank(context.rank_map.rank())),
      row_bytes_(round_up((kCounters + context.rank_map.local_size()) * sizeof(std::uint32_t),
                          kCacheLine)),
      sent_(context.rank_map.local_size()) {
  const int workers = context.rank_map.local_size();
  const std::size_t bytes = round_up(row_bytes_ * workers, ::sysconf(_SC_PAGESIZE));
  memory_ = Mapping(
      context.job->shared_memory("cuda/signals", bytes, context.rank_map.local_participants())
          .get(),
      bytes);
  for (int peer = 0; peer < workers; ++peer) counter(self_, peer) = sent_[peer] = kFirstCount;
  if (!wait_on_cpu) register_with_gpu(device);
}

// The driver's attribute for stream memory operations is unreliable, so this tries a real write and
// a real wait.
void StreamSignals::register_with_gpu(const CudaDevice& device) {
  std::byte* memory = memory_.data();
  CUresult result = driver().MemHostRegister(memory, memory_.size(), CU_MEMHOSTREGISTER_DEVICEMAP);
  if (result == CUDA_SUCCESS) {
    registration_ = device.own(memory, driver().MemHostUnregister);
    result = driver().MemHostGetDevicePointer(&device_address_, memory, 0);
  }
  if (result != CUDA_SUCCESS) {
    fallback_reason_ = "the driver cannot register shared memory: " + explain(result);
    return;
  }
  queue_.set_abort_word(device_address_);
  batch_ = {operation_on(word(self_, kProbe), CU_STREAM_MEM_OP_WRITE_VALUE_32, 1),
            operation_on(word(self_, kProbe), CU_STREAM_MEM_OP_WAIT_VALUE_32, 0)};
  result = submit();
  wait_for_release();
  waits_on_cpu_ = result != CUDA_SUCCESS || word(self_, kProbe) != 1;
  if (!waits_on_cpu_) return;
  fallback_reason_ =
      "streams cannot signal: " + (result == CUDA_SUCCESS ? "a write was lost" : explain(result));
}

// Every member passes the same number of barriers whatever it finds, so the counters stay equal.
std::string StreamSignals::try_stream_waits(Peers peers, std::byte* scratch) {
  const bool had_streams = !waits_on_cpu();
  bool has_stalled = false;
  const auto typical_barrier = [&] {
    std::array<Clock::duration, kTrialBarriers> times{};
    for (Clock::duration& time : times) {
      const std::optional<Clock::duration> taken = time_barrier(peers, scratch);
      time = taken.value_or(kBarrierDeadline);
      if (!taken) has_stalled = waits_on_cpu_ = true;
    }
    // This is the mean without the worst time. A median would hide members that take turns at being
    // slow.
    std::ranges::sort(times);
    return std::accumulate(times.begin(), times.end() - 1,
                           std::chrono::duration<double, std::milli>()) /
           (kTrialBarriers - 1);
  };
  const auto on_stream = typical_barrier();
  waits_on_cpu_ = true;
  const auto on_cpu = typical_barrier();
  waits_on_cpu_ = !had_streams;
  if (has_stalled) return "had a stream that other workers' signals did not reach";
  if (!had_streams || on_stream < kWorstSlowdown * on_cpu + kHarmlessDelay) return {};
  return fmt::format(
      "took {:.1f} ms for a barrier between streams, and {:.1f} ms for one between CPUs",
      on_stream.count(), on_cpu.count());
}

// Returns nothing if the stream did not write this worker's signals in time, so that the CPU had
// to. The one-byte copy makes each worker need time on the GPU, which another's waiting stream
// might deny it.
std::optional<Clock::duration> StreamSignals::time_barrier(Peers peers, std::byte* scratch) {
  const Clock::time_point start = Clock::now();
  queue_.copy(scratch, scratch + 1, 1);
  send(peers);
  await(peers);
  queue_.wait_until([&] { return queue_.is_idle() || Clock::now() - start >= kBarrierDeadline; });
  const Clock::duration taken = Clock::now() - start;
  bool were_sent = true;
  for (const int peer : peers)
    were_sent &= counter(self_, peer).exchange(sent_[peer]) == sent_[peer];
  wait_for_release();
  return were_sent ? std::optional(taken) : std::nullopt;
}

// Waits for a queue whose counters all have the values that it waits for. If the stream still does
// not go on, nothing else can free it and the user's work could get stuck behind it, so this
// throws.
void StreamSignals::wait_for_release() const {
  const Clock::time_point end = Clock::now() + kReleaseDeadline;
  queue_.wait_until([&] { return queue_.is_idle() || Clock::now() >= end; });
  if (queue_.is_idle()) return;
  throw std::runtime_error("a stream does not see writes to host memory; use --gpu-path ipc-cpu");
}

void StreamSignals::wait_on_cpu(const std::string& fallback_reason) {
  waits_on_cpu_ = true;
  fallback_reason_ = fallback_reason;
}

void StreamSignals::send(Peers peers) {
  if (waits_on_cpu()) queue_.wait_until([this] { return queue_.is_idle(); });
  for (const int peer : peers) {
    const std::uint32_t count = ++sent_[peer];
    if (waits_on_cpu()) {
      counter(self_, peer) = count;
    } else {
      batch_.push_back(operation_on(counter(self_, peer), CU_STREAM_MEM_OP_WRITE_VALUE_32, count));
    }
  }
  check(submit(), "signal from a stream");
}

void StreamSignals::await(Peers peers) {
  if (waits_on_cpu()) {
    return queue_.wait_until([&] {
      return std::all_of(peers.begin(), peers.end(), [this](int peer) {
        return static_cast<std::int32_t>(counter(peer, self_) - sent_[peer]) >= 0;
      });
    });
  }
  for (const int peer : peers) {
    batch_.push_back(
        operation_on(counter(peer, self_), CU_STREAM_MEM_OP_WAIT_VALUE_32, sent_[peer]));
  }
  check(submit(), "make a stream wait");
  queue_.note_wait();
}

void StreamSignals::release() {
  word(0, kAbort) = 1;
  // A wait on the CPU notices the failure by itself. Letting it pass would have it read a peer's
  // memory.
  if (waits_on_cpu()) return;
  for (int peer = 0; peer < std::ssize(sent_); ++peer) {
    counter(peer, self_) = sent_[peer] + kFarAhead;
  }
}

std::atomic<std::uint32_t>& StreamSignals::word(int row, int column) const {
  return reinterpret_cast<std::atomic<std::uint32_t>*>(memory_.data() + row * row_bytes_)[column];
}

// With flags of zero, a write is preceded by a memory fence, and a wait is for a value that is at
// least `value`, modulo 2^32.
CUstreamBatchMemOpParams StreamSignals::operation_on(const std::atomic<std::uint32_t>& target,
                                                     CUstreamBatchMemOpType type,
                                                     std::uint32_t value) const {
  const CUdeviceptr address = device_address_ + address_of(&target) - address_of(memory_.data());
  CUstreamBatchMemOpParams operation{.pad = {}};
  const auto fill = [&](auto& fields) {
    fields.operation = type;
    fields.address = address;
    fields.value = value;
  };
  type == CU_STREAM_MEM_OP_WAIT_VALUE_32 ? fill(operation.waitValue) : fill(operation.writeValue);
  return operation;
}

CUresult StreamSignals::submit() {
  if (batch_.empty()) return CUDA_SUCCESS;
  const CUresult result =
      driver().StreamBatchMemOp(queue_.stream(), batch_.size(), batch_.data(), 0);
  batch_.clear();
  return result;
}

}  // namespace platoon::collectives::cuda
