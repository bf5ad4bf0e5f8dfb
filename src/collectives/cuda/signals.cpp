#include "collectives/cuda/signals.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include <fmt/core.h>

namespace platoon::collectives::cuda {
namespace {

// Counters are compared cyclically. They start near the end of their range, so that every job
// passes the wrap at once instead of a long one after days.
constexpr std::uint32_t kFirstCount = 0xffffff00;
constexpr std::uint32_t kFarAhead = 1U << 30;

// Far more than the time slices of a busy GPU add up to.
constexpr std::chrono::seconds kBarrierDeadline{2};
constexpr std::chrono::seconds kReleaseDeadline{10};
constexpr int kTrialBarriers = 7;
// Waiting on the CPU makes calls block, so it must be the faster way by a wide margin.
constexpr int kWorstSlowdown = 3;
constexpr std::chrono::milliseconds kHarmlessDelay{3};

}  // namespace

Signals::Signals(Context& context, const Device& device, Queue& queue, bool wait_on_cpu)
    : queue_(queue),
      self_(context.roster.local_rank(context.roster.rank())),
      row_bytes_(
          round_up((kCounters + context.roster.local_size()) * sizeof(std::uint32_t), kCacheLine)),
      sent_(context.roster.local_size()) {
  const int workers = context.roster.local_size();
  const std::size_t bytes = round_up(row_bytes_ * workers, ::sysconf(_SC_PAGESIZE));
  memory_ = Mapping(
      context.job->shared_memory("cuda/signals", bytes, context.roster.local_participants()).get(),
      bytes);
  for (int peer = 0; peer < workers; ++peer) counter(self_, peer) = sent_[peer] = kFirstCount;
  if (!wait_on_cpu) register_with_gpu(device);
}

// The driver's attribute for stream memory operations is unreliable, so two real ones are tried.
void Signals::register_with_gpu(const Device& device) {
  std::byte* memory = memory_.data();
  CUresult result = driver().MemHostRegister(memory, memory_.size(), CU_MEMHOSTREGISTER_DEVICEMAP);
  if (result == CUDA_SUCCESS) {
    registration_ = device.own(memory, driver().MemHostUnregister);
    result = driver().MemHostGetDevicePointer(&device_address_, memory, 0);
  }
  if (result != CUDA_SUCCESS) {
    setback_ = "the driver cannot register shared memory: " + explain(result);
    return;
  }
  queue_.set_abort_word(device_address_);
  batch_ = {operation_on(word(self_, kProbe), CU_STREAM_MEM_OP_WRITE_VALUE_32, 1),
            operation_on(word(self_, kProbe), CU_STREAM_MEM_OP_WAIT_VALUE_32, 0)};
  result = submit();
  wait_for_release();
  waits_on_cpu_ = result != CUDA_SUCCESS || word(self_, kProbe) != 1;
  if (!waits_on_cpu_) return;
  setback_ =
      "streams cannot signal: " + (result == CUDA_SUCCESS ? "a write was lost" : explain(result));
}

// Every member passes the same number of barriers whatever it finds, so the counts stay level.
std::string Signals::try_stream_waits(Peers peers, std::byte* room) {
  const bool had_streams = !waits_on_cpu();
  bool has_stalled = false;
  const auto typical_barrier = [&] {
    std::array<Clock::duration, kTrialBarriers> times{};
    for (Clock::duration& time : times) {
      const std::optional<Clock::duration> taken = time_barrier(peers, room);
      time = taken.value_or(kBarrierDeadline);
      if (!taken) has_stalled = waits_on_cpu_ = true;
    }
    // Members may take turns to be slow, which a median would hide. The worst time is left out.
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

// Gives nothing if the CPU had to pass on this worker's signals. The kernel makes each worker need
// a turn on the GPU, which a waiting stream might deny it.
std::optional<Clock::duration> Signals::time_barrier(Peers peers, std::byte* room) {
  const Clock::time_point start = Clock::now();
  queue_.copy(room, room + 1, 1);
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

// For a queue whose waits have all been met. No way is left to free one that does not see that, and
// the user's own work could come to stand behind it.
void Signals::wait_for_release() const {
  const Clock::time_point end = Clock::now() + kReleaseDeadline;
  queue_.wait_until([&] { return queue_.is_idle() || Clock::now() >= end; });
  if (queue_.is_idle()) return;
  throw std::runtime_error("a stream does not see writes to host memory; use --gpu-path ipc-cpu");
}

void Signals::wait_on_cpu(const std::string& setback) {
  waits_on_cpu_ = true;
  setback_ = setback;
}

void Signals::send(Peers peers) {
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

void Signals::await(Peers peers) {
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

void Signals::release() {
  word(0, kAbort) = 1;
  // A wait on the CPU sees the failure for itself, and must not go on to read a peer's memory.
  if (waits_on_cpu()) return;
  for (int peer = 0; peer < std::ssize(sent_); ++peer) {
    counter(peer, self_) = sent_[peer] + kFarAhead;
  }
}

std::atomic<std::uint32_t>& Signals::word(int row, int column) const {
  return reinterpret_cast<std::atomic<std::uint32_t>*>(memory_.data() + row * row_bytes_)[column];
}

// With flags of zero, a write follows a fence, and a wait is for "at least", cyclically.
CUstreamBatchMemOpParams Signals::operation_on(const std::atomic<std::uint32_t>& target,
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

CUresult Signals::submit() {
  if (batch_.empty()) return CUDA_SUCCESS;
  const CUresult result =
      driver().StreamBatchMemOp(queue_.stream(), batch_.size(), batch_.data(), 0);
  batch_.clear();
  return result;
}

}  // namespace platoon::collectives::cuda
