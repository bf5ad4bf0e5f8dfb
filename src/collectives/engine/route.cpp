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

// Within a host: a circular buffer of whole cache lines, with one writer and one reader.
class Pipe final : public Route {
 public:
  Pipe(Context& context, std::uint32_t group, int peer, bool sending)
      : context_(context), peer_(peer), capacity_(context.tuning.pipe_bytes) {
    const int self = context.roster.rank();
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
    // Stopping after a piece lets the other end start on it.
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
  // How many bytes one end has passed since the pipe was made.
  struct alignas(kCacheLine) Counter {
    std::atomic<std::uint64_t> bytes;
  };

  std::byte* cursor() const { return ring_ + position_ % capacity_; }

  Context& context_;
  const int peer_;
  const std::size_t capacity_;
  Mapping memory_;
  std::atomic<std::uint64_t>* mine_;
  std::atomic<std::uint64_t>* theirs_;
  std::byte* ring_;
  std::uint64_t position_ = 0;
};

// Between hosts: the header, with small data behind it or larger data in a second message.
class NetworkRoute final : public Route {
 public:
  NetworkRoute(Context& context, std::uint32_t group, int peer)
      : context_(context),
        channel_(ucx::transfer_channel(group)),
        peer_(peer),
        riding_limit_(std::min<std::size_t>(context.tuning.riding_bytes, 4096)),
        envelope_(sizeof(MessageHeader) + riding_limit_) {}

  std::optional<MessageHeader> peek() override {
    if (!std::exchange(started_, true)) {
      request_ = context_.network->receive(peer_, channel_, envelope_.data(),
                                           sizeof(MessageHeader) + riding_limit_);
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
      if (!message.is_send()) copy_bytes(message.data, luggage(), riding_bytes(message));
      message.announced = true;
      message.moved = riding_bytes(message);
      if (!message.finished()) request_ = transfer(message, message.data, message.bytes);
    } else {
      message.moved = message.bytes;
    }
    started_ = !message.finished();
    return true;
  }

 private:
  std::size_t riding_bytes(const Message& message) const {
    return message.bytes <= riding_limit_ ? message.bytes : 0;
  }
  std::byte* luggage() const { return envelope_.data() + sizeof(MessageHeader); }

  ucx::Request transfer(const Message& message, std::byte* data, std::size_t bytes) {
    if (!message.is_send()) return context_.network->receive(peer_, channel_, data, bytes);
    return context_.network->send(peer_, channel_, data, bytes,
                                  message.announced ? ucx::Pace::await_receive : ucx::Pace::eager);
  }

  void send_envelope(const Message& message) {
    write_header(message, envelope_.data());
    copy_bytes(luggage(), message.data, riding_bytes(message));
    request_ = transfer(message, envelope_.data(), sizeof(MessageHeader) + riding_bytes(message));
  }

  Context& context_;
  const ucx::Channel channel_;
  const int peer_;
  const std::size_t riding_limit_;
  Scratch envelope_;
  bool started_ = false;
  ucx::Request request_;
};

}  // namespace

std::unique_ptr<Route> open_route(Context& context, std::uint32_t group, int peer, bool sending) {
  if (context.roster.is_local(peer)) return std::make_unique<Pipe>(context, group, peer, sending);
  return std::make_unique<NetworkRoute>(context, group, peer);
}

}  // namespace platoon::collectives
