#include "collectives/gpu/messenger.hpp"

#include <unistd.h>

#include <cstring>
#include <stdexcept>

#include <fmt/core.h>

#include "base/text.hpp"
#include "collectives/gpu/failure.hpp"
#include "collectives/gpu/gate.hpp"

namespace platoon::collectives::gpu {
namespace {

int find_nccl_version() {
  try {
    return nccl::library().version;
  } catch (const std::runtime_error&) {
    return 0;
  }
}

template <class T>
void write_to(Task& task, const T& value) {
  task.own_data(sizeof value);
  std::memcpy(task.message.data, &value, sizeof value);
}

template <class T>
T read_from(const Task& task) {
  T value;
  std::memcpy(&value, task.message.data, sizeof value);
  return value;
}

// What each end tells the other first.
struct Readiness {
  Place place;
  int nccl_version = 0;
  // Whether the work before the call has finished with the buffer.
  bool has_buffer = false;
};

// Empty if NCCL could connect them.
std::string obstacle_between(const Readiness& one, const Readiness& other) {
  if (one.place.card == other.place.card) return "they share a GPU or its card";
  const auto wants_ipc = [](Wish wish) { return wish == Wish::ipc || wish == Wish::ipc_cpu; };
  if (one.place.host == other.place.host &&
      (wants_ipc(one.place.wish) || wants_ipc(other.place.wish))) {
    return "--gpu-path keeps NCCL out of a host";
  }
  if (one.nccl_version == 0 || other.nccl_version == 0) return "NCCL cannot be loaded";
  return one.nccl_version == other.nccl_version ? "" : "their versions of NCCL differ";
}

}  // namespace

// One end of one message. The envelope carries a number, and from that the two ends make the tags
// of the host messages in which they agree on the rest.
class Messenger::Transfer final : public Gate::Send {
 public:
  Transfer(Messenger& messenger, std::shared_ptr<Task> envelope, CUstream stream)
      : messenger_(messenger),
        engine_(messenger.engine_),
        envelope_(std::move(envelope)),
        whole_(envelope_->message),
        stream_(messenger.stream_),
        buffer_is_free_(messenger.device_.make_event()) {
    cuda::check(cuda::driver().EventRecord(buffer_is_free_.get(), stream),
                "use the buffer's stream");
    write_to(*envelope_, whole_.is_send() ? messenger.sends_++ : 0U);
  }
  virtual ~Transfer() = default;

  // On a lane's thread.
  void run() {
    engine_.wait(*envelope_);
    // A receiver's stream may be behind a collective that the sender joins only after this send.
    const Clock::time_point end = end_of_patience();
    wait_([&] {
      return has_buffer() || (!whole_.is_send() && Clock::now() >= end && gate_.has_collectives());
    });
    const Readiness mine{messenger_.place_, messenger_.nccl_version_, has_buffer()};
    tell(mine);
    const auto theirs = hear<Readiness>();
    const std::string obstacle = obstacle_between(mine, theirs);
    const bool are_ready = mine.has_buffer && theirs.has_buffer;
    if (obstacle.empty() && are_ready && whole_.bytes > 0 && move_by_nccl()) return;
    if (!obstacle.empty() && whole_.is_send() && !messenger_.has_told_of_detour_.exchange(true)) {
      announce(fmt::format("host memory (because {})", obstacle));
    }
    move_through_host();
  }

  // A thread of any group may call this, even after the messenger has gone. It therefore uses only
  // what the transfer owns.
  void evacuate(const Gate::Wait& wait) override {
    wait([this] { return has_left_gpu_ || has_buffer(); });
    const std::lock_guard lock(evacuating_);
    if (!has_left_gpu_) {
      evacuated_->own_data(whole_.bytes);
      cuda::Device::copy_and_wait(evacuated_->message.data, whole_.data, whole_.bytes,
                                  stream_.get());
    }
    has_left_gpu_ = true;
    gate_.remove_send(*this);
  }

  // No thread reads the buffer after this.
  void let_go() {
    const std::lock_guard lock(evacuating_);
    has_left_gpu_ = true;
    gate_.remove_send(*this);
  }

 private:
  bool has_buffer() const {
    return cuda::is_ready(cuda::driver().EventQuery(buffer_is_free_.get()));
  }
  Clock::time_point end_of_patience() const {
    return Clock::now() + engine_.context().tuning.gpu_message_patience;
  }
  int self() const { return engine_.context().roster.rank(); }
  bool is_first() const { return self() < envelope_->peer; }

  // The lower rank's gate is always taken first, so no ring of messages can wait for itself.
  bool move_by_nccl() {
    if (!is_first() && !hear<bool>()) return false;
    const Gate::Turn turn = gate_.enter_with_message(wait_);
    const Clock::time_point end = end_of_patience();
    wait_([&] { return !gate_.has_collectives() || Clock::now() >= end; });
    const bool is_clear = !gate_.has_collectives();
    tell(is_clear);
    if (!is_clear || (is_first() && !hear<bool>())) return false;

    nccl::Comm*& pair = messenger_.pairs_[envelope_->peer];
    const nccl::UniqueId id = pair == nullptr ? share_unique_id() : nccl::UniqueId{};
    // While this is awaited the Engine watches the peer. It vouches that the peer did not abort.
    const std::shared_ptr<Task> peer_is_done = start_receive(0);
    const int other = is_first() ? 1 : 0;
    if (pair == nullptr) {
      pair = &messenger_.rescue_.make_communicator(messenger_.device_, messenger_.wait_);
      pair->connect(messenger_.device_, id, 1 - other, 2);
      if (is_first()) announce("NCCL " + nccl::version_text(messenger_.nccl_version_));
    }
    pair->submit([&](nccl::Handle handle) {
      const nccl::Library& nccl = nccl::library();
      nccl::Comm::check(whole_.is_send() ? nccl.Send(whole_.data, whole_.bytes, nccl::Type::uint8,
                                                     other, handle, stream_.get())
                                         : nccl.Recv(whole_.data, whole_.bytes, nccl::Type::uint8,
                                                     other, handle, stream_.get()));
    });
    wait_([&] {
      return pair->is_healthy() && cuda::is_ready(cuda::driver().StreamQuery(stream_.get()));
    });
    send(std::make_shared<Task>());
    engine_.wait(*peer_is_done);
    return true;
  }

  nccl::UniqueId share_unique_id() {
    if (!is_first()) return hear<nccl::UniqueId>();
    const nccl::UniqueId id = nccl::Comm::make_unique_id();
    tell(id);
    return id;
  }

  void move_through_host() {
    if (whole_.is_send()) {
      evacuate(wait_);
      return send(evacuated_);
    }
    // All of it is taken at once, so that the sender does not depend on this GPU.
    const std::shared_ptr<Task> data = start_receive(whole_.bytes);
    engine_.wait(*data);
    wait_([this] { return has_buffer(); });
    cuda::Device::copy_and_wait(whole_.data, data->message.data, whole_.bytes, stream_.get());
  }

  // Users' tags have 32 bits.
  void start(const std::shared_ptr<Task>& task, Kind kind) {
    const bool is_towards_receiver = (kind == Kind::send) == whole_.is_send();
    const std::uint64_t number = read_from<std::uint32_t>(*envelope_);
    task->group = envelope_->group;
    task->peer = envelope_->peer;
    task->message.signature = {.count = task->message.bytes,
                               .layout = (is_towards_receiver ? 1ULL : 2ULL) << 32 | number,
                               .kind = kind};
    engine_.start(task);
  }

  std::shared_ptr<Task> start_receive(std::size_t bytes) {
    auto task = std::make_shared<Task>();
    task->own_data(bytes);
    start(task, Kind::receive);
    return task;
  }

  void send(const std::shared_ptr<Task>& task) {
    start(task, Kind::send);
    engine_.wait(*task);
  }

  template <class T>
  void tell(const T& value) {
    const auto task = std::make_shared<Task>();
    write_to(*task, value);
    send(task);
  }

  template <class T>
  T hear() {
    const std::shared_ptr<Task> task = start_receive(sizeof(T));
    engine_.wait(*task);
    return read_from<T>(*task);
  }

  void announce(const std::string& way) const {
    write_all(STDERR_FILENO, fmt::format("platoon: GPU messages of {} use {}\n",
                                         describe_ranks({self(), envelope_->peer}), way));
  }

  Messenger& messenger_;
  Engine& engine_;
  Gate& gate_ = Gate::of_this_process();
  const Gate::Wait& wait_ = messenger_.wait_;
  const std::shared_ptr<Task> envelope_;
  // The call's own signature and buffer.
  const Message whole_;
  const cuda::Owned<CUstream> stream_;
  const cuda::Owned<CUevent> buffer_is_free_;

  std::mutex evacuating_;
  std::atomic<bool> has_left_gpu_ = false;
  const std::shared_ptr<Task> evacuated_ = std::make_shared<Task>();
};

Messenger::Messenger(Engine& engine, const cuda::Device& device, Rescue& rescue,
                     std::atomic<int>& unfinished)
    : engine_(engine),
      device_(device),
      rescue_(rescue),
      place_(place_of(engine.context(), device)),
      nccl_version_(find_nccl_version()),
      stream_(device.make_stream()),
      unfinished_(unfinished) {}

std::shared_ptr<Task> Messenger::start(const std::shared_ptr<Task>& transfer, CUstream stream) {
  const Signature signature = transfer->message.signature;
  const bool sending = transfer->message.is_send();
  const std::tuple lane(transfer->group, transfer->senders.empty() ? transfer->peer : -1, sending,
                        transfer->message.tag());
  const auto end = std::make_shared<Transfer>(*this, transfer, stream);
  auto task = std::make_shared<Task>();

  engine_.start(transfer);
  ++unfinished_;
  if (sending) Gate::of_this_process().add_send(end);
  lanes_.post(lane, [this, signature, transfer, end, task] {
    bool succeeded = false;
    failing_the_worker_quietly(engine_, signature, [&] {
      const cuda::Device::Visit visit(device_);
      end->run();
      succeeded = true;
    });
    end->let_go();
    --unfinished_;
    if (!succeeded) return;
    task->peer = transfer->peer;
    engine_.finish(*task);
  });
  return task;
}

}  // namespace platoon::collectives::gpu
