#include "collectives/gpu/gpu_transfers.hpp"

#include <unistd.h>

#include <fmt/core.h>

#include "base/text.hpp"
#include "collectives/gpu/arbiter.hpp"
#include "collectives/gpu/operation.hpp"

namespace platoon::collectives::gpu {
namespace {

// Acquiring permits can fail, because a collective can start after the two ends have said that they
// are ready.
constexpr int kPermitAttempts = 3;

// Returns an empty string if NCCL may connect the two workers.
std::string why_nccl_cannot_connect(const GpuLocation& one, const GpuLocation& other) {
  if (one.card == other.card) return "they share a GPU or its card";
  const auto wants_ipc = [](PathOption option) {
    return option == PathOption::ipc || option == PathOption::ipc_cpu;
  };
  const bool is_kept_out =
      one.host == other.host && (wants_ipc(one.option) || wants_ipc(other.option));
  return is_kept_out ? "--gpu-path keeps NCCL out of a host" : "";
}

}  // namespace

// One end of one message.
class GpuTransfers::GpuTransfer final : public GpuArbiter::PendingSend {
 public:
  GpuTransfer(GpuTransfers& owner, std::shared_ptr<Task> envelope, CUstream stream)
      : owner_(owner),
        envelope_(std::move(envelope)),
        handshake_(owner.engine_, *envelope_),
        message_(envelope_->message),
        stream_(owner.stream_),
        buffer_is_free_(owner.device_.make_event()) {
    cuda::check(cuda::driver().EventRecord(buffer_is_free_.get(), stream),
                "use the buffer's stream");
    write_to(*envelope_, message_.is_send() ? owner.sends_++ : 0U);
  }

  // The task that the user's call waits for.
  const std::shared_ptr<Task>& outcome() const { return outcome_; }

  // Runs `move` or `deliver` on a helper thread, and returns whether the transfer has ended. It
  // ends if the step throws or returns true.
  bool run_step(bool (GpuTransfer::*step)()) {
    Engine& engine = handshake_.engine();
    bool has_ended = true;
    bool has_succeeded = false;
    run_or_fail_worker_nothrow(engine, message_.signature, [&] {
      const cuda::ContextGuard context_guard(owner_.device_);
      has_succeeded = has_ended = (this->*step)();
    });
    if (!has_ended) return false;
    release_buffer();
    --owner_.unfinished_;
    if (has_succeeded) {
      outcome_->peer = handshake_.peer();
      engine.finish(*outcome_);
    }
    return true;
  }

  // Moves the data between the workers. Returns false if received data is now in host memory, and
  // `deliver` still has to copy it to the GPU.
  bool move() {
    handshake_.engine().wait(*envelope_);
    if (message_.bytes > tuning().gpu_eager_bytes) {
      const std::string reason = move_by_nccl();
      if (reason.empty()) return true;
      if (message_.is_send() && !owner_.has_reported_fallback_.exchange(true)) {
        announce(fmt::format("host memory (because {})", reason));
      }
    }
    if (message_.is_send()) {
      wait_for_buffer();
      copy_to_host(owner_.wait_);
      handshake_.send(on_host_);
      return true;
    }
    // The whole message is received into host memory, so that the sender does not wait for this
    // GPU.
    on_host_ = handshake_.start_receive(message_.bytes);
    handshake_.engine().wait(*on_host_);
    return false;
  }

  bool deliver() {
    wait_for_buffer();
    cuda::CudaDevice::copy_and_wait(message_.data, on_host_->message.data, message_.bytes,
                                    stream_.get());
    return true;
  }

  // A thread of any group may call this, even after `owner_` has been destroyed. It therefore uses
  // only what the transfer owns.
  void copy_to_host(const GpuArbiter::WaitFunction& wait) override {
    wait([this] { return has_left_gpu_ || has_buffer(); });
    const std::lock_guard lock(copying_);
    if (!has_left_gpu_) {
      on_host_->own_data(message_.bytes);
      cuda::CudaDevice::copy_and_wait(on_host_->message.data, message_.data, message_.bytes,
                                      stream_.get());
    }
    has_left_gpu_ = true;
    arbiter_.remove_send(*this);
  }

 private:
  const Tuning& tuning() const { return handshake_.engine().context().tuning; }

  // Whether the user's earlier work in the buffer's stream has finished.
  bool has_buffer() const {
    return cuda::is_ready(cuda::driver().EventQuery(buffer_is_free_.get()));
  }

  // A failure also releases the stream, and gives the buffer back to the user. So check for one
  // before the buffer is touched.
  void wait_for_buffer() const {
    owner_.wait_([this] { return has_buffer(); });
    handshake_.engine().check_usable();
  }

  // After this, no thread of the library reads the user's buffer.
  void release_buffer() {
    const std::lock_guard lock(copying_);
    has_left_gpu_ = true;
    arbiter_.remove_send(*this);
  }

  // Waits until the buffer is ready and no collective is on the GPU. Returns false if a collective
  // outlasts the timeout, because the peer may join that collective only after this message.
  bool wait_until_ready() const {
    const Clock::time_point end = Clock::now() + tuning().gpu_message_timeout;
    bool is_ready = false;
    owner_.wait_([&] {
      if (arbiter_.has_collectives()) return Clock::now() >= end;
      return is_ready = has_buffer();
    });
    return is_ready;
  }

  // Returns an empty string if NCCL moved the data, and otherwise the reason why not. Both ends
  // always reach the same decision.
  std::string move_by_nccl() {
    std::string reason =
        why_nccl_cannot_connect(owner_.location_, handshake_.exchange(owner_.location_));
    if (!reason.empty()) return reason;
    for (int attempt = 0; attempt < kPermitAttempts; ++attempt) {
      const bool is_ready = wait_until_ready();
      if (!handshake_.exchange(is_ready) || !is_ready) break;
      const GpuArbiter::Permit permit = acquire_permit();
      if (!permit) continue;
      const auto [entry, is_new] =
          owner_.pairs_.try_emplace(handshake_.peer(), handshake_, owner_.device_, stream_.get(),
                                    owner_.aborter_, owner_.wait_);
      NcclPair& pair = entry->second;
      if (!pair.fault().empty()) return pair.fault();
      if (is_new && handshake_.is_lower_rank())
        announce("NCCL " + nccl::version_text(nccl::library().version));
      pair.move(handshake_, message_);
      return {};
    }
    return "a collective was on the GPU; other messages may still use NCCL";
  }

  // Returns null unless both ends got their permits. The lower rank always acquires its permit
  // first, so that a cycle of messages cannot deadlock.
  GpuArbiter::Permit acquire_permit() const {
    if (!handshake_.is_lower_rank() && !handshake_.receive_value<bool>()) return nullptr;
    const GpuArbiter::Permit permit = arbiter_.acquire_for_message(owner_.wait_);
    handshake_.send_value(permit != nullptr);
    return permit && (!handshake_.is_lower_rank() || handshake_.receive_value<bool>()) ? permit
                                                                                       : nullptr;
  }

  void announce(const std::string& way) const {
    write_all(STDERR_FILENO,
              fmt::format("platoon: GPU messages of {} use {}\n",
                          describe_ranks({handshake_.self(), handshake_.peer()}), way));
  }

  GpuTransfers& owner_;
  GpuArbiter& arbiter_ = GpuArbiter::of_this_process();
  const std::shared_ptr<Task> envelope_;
  const Handshake handshake_;
  // The signature and buffer of the user's call, kept before the task became the envelope.
  const Message message_;
  const cuda::Owned<CUstream> stream_;
  const cuda::Owned<CUevent> buffer_is_free_;
  const std::shared_ptr<Task> outcome_ = std::make_shared<Task>();

  std::mutex copying_;
  std::atomic<bool> has_left_gpu_ = false;
  std::shared_ptr<Task> on_host_ = std::make_shared<Task>();
};

GpuTransfers::GpuTransfers(Engine& engine, const cuda::CudaDevice& device, StreamAborter& aborter,
                           std::atomic<int>& unfinished)
    : engine_(engine),
      device_(device),
      aborter_(aborter),
      location_(location_of(engine.context(), device)),
      stream_(device.make_stream()),
      unfinished_(unfinished) {}

std::shared_ptr<Task> GpuTransfers::start(const std::shared_ptr<Task>& transfer, CUstream stream) {
  const bool sending = transfer->message.is_send();
  const Key key(transfer->group, transfer->senders.empty() ? transfer->peer : -1, sending,
                transfer->message.tag());
  const auto gpu_transfer = std::make_shared<GpuTransfer>(*this, transfer, stream);
  engine_.start(transfer);
  ++unfinished_;
  if (sending) GpuArbiter::of_this_process().add_send(gpu_transfer);
  transfers_.post(key, [this, key, gpu_transfer] {
    if (!gpu_transfer->run_step(&GpuTransfer::move))
      deliveries_.post(key, [gpu_transfer] { gpu_transfer->run_step(&GpuTransfer::deliver); });
  });
  return gpu_transfer->outcome();
}

}  // namespace platoon::collectives::gpu
