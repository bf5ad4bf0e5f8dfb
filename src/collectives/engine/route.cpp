#include "collectives/engine/route.hpp"

#include <atomic>
#include <cstring>

#include <fmt/core.h>

#include "collectives/calls/algorithms.hpp"
#include "collectives/common/scratch.hpp"

namespace platoon::collectives {
namespace {

void write_header(const Message& message, std::byte* to) {
  const MessageHeader header{message.signature, message.bytes};
  std::memcpy(to, &header, sizeof header);
}

MessageHeader read_header(const std::byte* from) {
  MessageHeader header;
  std::memcpy(&header, from, sizeof header);
  return header;
}

// The route within a host: a ring buffer of whole cache lines in shared memory, with one writer and
// one reader.
class ShmRoute final : public Route {
 public:
  ShmRoute(EngineContext& context, std::uint32_t group, int peer, bool sending)
      : context_(context), peer_(peer), capacity_(context.tuning.shm_route_bytes) {
    const int self = context.rank_map.rank();
    const std::string key =
        fmt::format("pipe/{}/{}/{}", group, sending ? self : peer, sending ? peer : self);
    const std::size_t bytes = 2 * sizeof(Counter) + capacity_;
    memory_ = Mapping(context.job->shared_memory(key, bytes, 2).get(), bytes);
    auto* counters = reinterpret_cast<Counter*>(memory_.data());
    mine_ = &counters[sending].bytes;
    theirs_ = &counters[!sending].bytes;
    ring_ = reinterpret_cast<std::byte*>(counters + 2);
  }

  std::optional<MessageHeader> peek() override {
    if (position_ == theirs_->load()) return std::nullopt;
    return read_header(cursor());
  }

  bool advance(Message& message) override {
    const std::uint64_t limit = theirs_->load() + (message.is_send() ? capacity_ : 0);
    if (position_ == limit) return false;
    if (!message.announced) {
      if (message.is_send()) write_header(message, cursor());
      message.announced = true;
      position_ += kCacheLine;
    }
    // Copying one piece at a time lets the other end work on it meanwhile.
    const std::size_t bytes = std::min(
        {message.bytes - message.moved, static_cast<std::size_t>(limit - position_),
         static_cast<std::size_t>(ring_ + capacity_ - cursor()), context_.tuning.piece_bytes});
    std::byte* data = message.data + message.moved;
    copy_bytes(message.is_send() ? cursor() : data, message.is_send() ? data : cursor(), bytes);
    message.moved += bytes;
    position_ += round_up(bytes, kCacheLine);
    mine_->store(position_);
    context_.page.ring(peer_);
    return true;
  }

 private:
  // The number of bytes that one end has written or read since the route was opened.
  struct alignas(kCacheLine) Counter {
    std::atomic<std::uint64_t> bytes;
  };

  std::byte* cursor() const { return ring_ + position_ % capacity_; }

  EngineContext& context_;
  const int peer_;
  const std::size_t capacity_;
  Mapping memory_;
  std::atomic<std::uint64_t>* mine_;
  std::atomic<std::uint64_t>* theirs_;
  std::byte* ring_;
  std::uint64_t position_ = 0;
};

// The route between hosts. It first sends an "envelope", which holds the header and any small data
// inline. Larger data follows in a second message.
class NetworkRoute final : public Route {
 public:
  NetworkRoute(EngineContext& context, std::uint32_t group, int peer)
      : context_(context),
        channel_(ucx::transfer_channel(group)),
        peer_(peer),
        inline_limit_(std::min<std::size_t>(context.tuning.inline_bytes, 4096)),
        envelope_(sizeof(MessageHeader) + inline_limit_) {}

  std::optional<MessageHeader> peek() override {
    if (!std::exchange(started_, true)) {
      request_ = context_.network->receive(peer_, channel_, envelope_.data(),
                                           sizeof(MessageHeader) + inline_limit_);
    }
    if (!context_.network->finished(request_)) return std::nullopt;
    return read_header(envelope_.data());
  }

  bool advance(Message& message) override {
    if (!started_) {
      send_envelope(message);
      return started_ = true;
    }
    if (!context_.network->finished(request_)) return false;
    if (!message.announced) {
      if (!message.is_send()) copy_bytes(message.data, inline_data(), inline_bytes(message));
      message.announced = true;
      message.moved = inline_bytes(message);
      if (!message.finished()) request_ = transfer(message, message.data, message.bytes);
    } else {
      message.moved = message.bytes;
    }
    started_ = !message.finished();
    return true;
  }

 private:
  std::size_t inline_bytes(const Message& message) const {
    return message.bytes <= inline_limit_ ? message.bytes : 0;
  }
  std::byte* inline_data() const { return envelope_.data() + sizeof(MessageHeader); }

  ucx::UcxRequest transfer(const Message& message, std::byte* data, std::size_t bytes) {
    if (!message.is_send()) return context_.network->receive(peer_, channel_, data, bytes);
    return context_.network->send(
        peer_, channel_, data, bytes,
        message.announced ? ucx::SendMode::await_receive : ucx::SendMode::eager);
  }

  void send_envelope(const Message& message) {
    write_header(message, envelope_.data());
    copy_bytes(inline_data(), message.data, inline_bytes(message));
    request_ = transfer(message, envelope_.data(), sizeof(MessageHeader) + inline_bytes(message));
  }

  EngineContext& context_;
  const ucx::TagChannel channel_;
  const int peer_;
  const std::size_t inline_limit_;
  Scratch envelope_;
  bool started_ = false;
  ucx::UcxRequest request_;
};

}  // namespace

std::unique_ptr<Route> open_route(EngineContext& context, std::uint32_t group, int peer,
                                  bool sending) {
  if (context.rank_map.is_local(peer))
    return std::make_unique<ShmRoute>(context, group, peer, sending);
  return std::make_unique<NetworkRoute>(context, group, peer);
}

}  // namespace platoon::collectives
