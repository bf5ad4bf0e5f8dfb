#include "collectives/gpu/messenger.hpp"

#include <unistd.h>

#include <fmt/core.h>

#include "base/text.hpp"
#include "collectives/gpu/failure.hpp"
#include "collectives/gpu/gate.hpp"

namespace platoon::collectives::gpu {
namespace {

// A collective can start between the two ends' saying that they are ready and their turns.
constexpr int kAttemptsAtTheGate = 3;

// Empty if NCCL may connect them.
std::string obstacle_between(const Place& one, const Place& other) {
  if (one.card == other.card) return "they share a GPU or its card";
  const auto wants_ipc = [](Wish wish) { return wish == Wish::ipc || wish == Wish::ipc_cpu; };
  const bool is_kept_out = one.host == other.host && (wants_ipc(one.wish) || wants_ipc(other.wish));
  return is_kept_out ? "--gpu-path keeps NCCL out of a host" : "";
}

}  // namespace

// One end of one message.
class Messenger::Transfer final : public Gate::Send {
 public:
  Transfer(Messenger& messenger, std::shared_ptr<Task> envelope, CUstream stream)
      : messenger_(messenger),
        envelope_(std::move(envelope)),
        talk_(messenger.engine_, *envelope_),
        whole_(envelope_->message),
        stream_(messenger.stream_),
        buffer_is_free_(messenger.device_.make_event()) {
    cuda::check(cuda::driver().EventRecord(buffer_is_free_.get(), stream),
                "use the buffer's stream");
    write_to(*envelope_, whole_.is_send() ? messenger.sends_++ : 0U);
  }

  // What the user's call waits for.
  const std::shared_ptr<Task>& outcome() const { return outcome_; }

  // Does a step on a lane's thread. The transfer ends if that fails or returns true.
  bool take(bool (Transfer::*step)()) {
    Engine& engine = talk_.engine();
    bool has_ended = true;
    bool has_succeeded = false;
    failing_the_worker_quietly(engine, whole_.signature, [&] {
      const cuda::Device::Visit visit(messenger_.device_);
      has_succeeded = has_ended = (this->*step)();
    });
    if (!has_ended) return false;
    let_go();
    --messenger_.unfinished_;
    if (has_succeeded) {
      outcome_->peer = talk_.peer();
      engine.finish(*outcome_);
    }
    return true;
  }

  // Returns false if received data still has to be delivered.
  bool move() {
    talk_.engine().wait(*envelope_);
    if (whole_.bytes > tuning().gpu_eager_bytes) {
      const std::string obstacle = move_by_nccl();
      if (obstacle.empty()) return true;
      if (whole_.is_send() && !messenger_.has_told_of_detour_.exchange(true)) {
        announce(fmt::format("host memory (because {})", obstacle));
      }
    }
    if (whole_.is_send()) {
      wait_for_buffer();
      evacuate(messenger_.wait_);
      talk_.send(on_host_);
      return true;
    }
    // All of it is taken at once, so that the sender does not depend on this GPU.
    on_host_ = talk_.start_receive(whole_.bytes);
    talk_.engine().wait(*on_host_);
    return false;
  }

  bool deliver() {
    wait_for_buffer();
    cuda::Device::copy_and_wait(whole_.data, on_host_->message.data, whole_.bytes, stream_.get());
    return true;
  }

  // A thread of any group may call this, even after the messenger has gone. It therefore uses only
  // what the transfer owns.
  void evacuate(const Gate::Wait& wait) override {
    wait([this] { return has_left_gpu_ || has_buffer(); });
    const std::lock_guard lock(evacuating_);
    if (!has_left_gpu_) {
      on_host_->own_data(whole_.bytes);
      cuda::Device::copy_and_wait(on_host_->message.data, whole_.data, whole_.bytes, stream_.get());
    }
    has_left_gpu_ = true;
    gate_.remove_send(*this);
  }

 private:
  const Tuning& tuning() const { return talk_.engine().context().tuning; }

  // Whether the work before the call has finished with it.
  bool has_buffer() const {
    return cuda::is_ready(cuda::driver().EventQuery(buffer_is_free_.get()));
  }

  // A failure also releases the stream, and the buffer is then the user's again.
  void wait_for_buffer() const {
    messenger_.wait_([this] { return has_buffer(); });
    talk_.engine().check_usable();
  }

  // No thread reads the buffer after this.
  void let_go() {
    const std::lock_guard lock(evacuating_);
    has_left_gpu_ = true;
    gate_.remove_send(*this);
  }

  // Gives up on a collective, since the peer may join that only after this message.
  bool wait_until_ready() const {
    const Clock::time_point end = Clock::now() + tuning().gpu_message_patience;
    bool is_ready = false;
    messenger_.wait_([&] {
      if (gate_.has_collectives()) return Clock::now() >= end;
      return is_ready = has_buffer();
    });
    return is_ready;
  }

  // Returns why it could not, which is empty at both ends or at neither.
  std::string move_by_nccl() {
    std::string obstacle = obstacle_between(messenger_.place_, talk_.exchange(messenger_.place_));
    if (!obstacle.empty()) return obstacle;
    for (int attempt = 0; attempt < kAttemptsAtTheGate; ++attempt) {
      const bool is_ready = wait_until_ready();
      if (!talk_.exchange(is_ready) || !is_ready) break;
      const Gate::Turn turn = take_turn();
      if (!turn) continue;
      const auto [entry, is_new] =
          messenger_.pairs_.try_emplace(talk_.peer(), talk_, messenger_.device_, stream_.get(),
                                        messenger_.rescue_, messenger_.wait_);
      NcclPair& pair = entry->second;
      if (!pair.fault().empty()) return pair.fault();
      if (is_new && talk_.is_lower_rank())
        announce("NCCL " + nccl::version_text(nccl::library().version));
      pair.move(talk_, whole_);
      return {};
    }
    return "a collective was on the GPU; other messages may still use NCCL";
  }

  // Null unless both ends have it. The lower rank's is always taken first, so no ring of messages
  // can wait for itself.
  Gate::Turn take_turn() const {
    if (!talk_.is_lower_rank() && !talk_.hear<bool>()) return nullptr;
    const Gate::Turn turn = gate_.enter_with_message(messenger_.wait_);
    talk_.tell(turn != nullptr);
    return turn && (!talk_.is_lower_rank() || talk_.hear<bool>()) ? turn : nullptr;
  }

  void announce(const std::string& way) const {
    write_all(STDERR_FILENO, fmt::format("platoon: GPU messages of {} use {}\n",
                                         describe_ranks({talk_.self(), talk_.peer()}), way));
  }

  Messenger& messenger_;
  Gate& gate_ = Gate::of_this_process();
  const std::shared_ptr<Task> envelope_;
  const Conversation talk_;
  // The call's own signature and buffer.
  const Message whole_;
  const cuda::Owned<CUstream> stream_;
  const cuda::Owned<CUevent> buffer_is_free_;
  const std::shared_ptr<Task> outcome_ = std::make_shared<Task>();

  std::mutex evacuating_;
  std::atomic<bool> has_left_gpu_ = false;
  std::shared_ptr<Task> on_host_ = std::make_shared<Task>();
};

Messenger::Messenger(Engine& engine, const cuda::Device& device, Rescue& rescue,
                     std::atomic<int>& unfinished)
    : engine_(engine),
      device_(device),
      rescue_(rescue),
      place_(place_of(engine.context(), device)),
      stream_(device.make_stream()),
      unfinished_(unfinished) {}

std::shared_ptr<Task> Messenger::start(const std::shared_ptr<Task>& transfer, CUstream stream) {
  const bool sending = transfer->message.is_send();
  const Key key(transfer->group, transfer->senders.empty() ? transfer->peer : -1, sending,
                transfer->message.tag());
  const auto end = std::make_shared<Transfer>(*this, transfer, stream);
  engine_.start(transfer);
  ++unfinished_;
  if (sending) Gate::of_this_process().add_send(end);
  transfers_.post(key, [this, key, end] {
    if (!end->take(&Transfer::move))
      deliveries_.post(key, [end] { end->take(&Transfer::deliver); });
  });
  return end->outcome();
}

}  // namespace platoon::collectives::gpu
