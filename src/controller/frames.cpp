#include "controller/frames.hpp"

#include <algorithm>
#include <cerrno>
#include <complex>
#include <cstdint>

#include "controller/protocol.hpp"

namespace platoon::controller {
namespace {

// CURVE adds a few bytes to each frame.
constexpr std::size_t kFrameBytes = kMaxMessageBytes - 4096;

// Returns false for a timeout, or for a signal to the user's program, neither of which is an error.
bool succeeded(int result) {
  if (result < 0 && errno != EAGAIN && errno != EINTR) throw zmq::error_t();
  return result >= 0;
}

zmq::message_t borrow_frame(const Payload& payload, std::size_t offset) {
  using Owner = std::shared_ptr<std::byte>;
  return {payload.data() + offset, std::min(kFrameBytes, payload.size - offset),
          [](void*, void* owner) { delete static_cast<Owner*>(owner); }, new Owner(payload.memory)};
}

}  // namespace

void send_frames(zmq::socket_t& socket, std::string_view encoding, const Payload& payload,
                 const std::function<void()>& on_delay) {
  const auto send = [&](zmq::message_t frame, bool more) {
    while (!succeeded(zmq_msg_send(frame.handle(), socket.handle(), more ? ZMQ_SNDMORE : 0))) {
      on_delay();
    }
  };
  send({encoding.data(), encoding.size()}, payload.size > 0);
  for (std::size_t offset = 0; offset < payload.size; offset += kFrameBytes) {
    send(borrow_frame(payload, offset), offset + kFrameBytes < payload.size);
  }
}

bool send_envelope(zmq::socket_t& socket, std::string_view encoding, bool more_follows) {
  return succeeded(
      zmq_send(socket.handle(), encoding.data(), encoding.size(), more_follows ? ZMQ_SNDMORE : 0));
}

std::optional<Frames> receive_frames(zmq::socket_t& socket, int flags) {
  Frames frames;
  do {
    zmq::message_t& frame = frames.emplace_back();
    while (!succeeded(zmq_msg_recv(frame.handle(), socket.handle(), flags))) {
      if (frames.size() == 1) return std::nullopt;
    }
  } while (frames.back().more());
  return frames;
}

Payload join_payload(std::span<zmq::message_t> frames) {
  if (frames.empty()) return {};
  if (frames.size() == 1) {
    const auto frame = std::make_shared<zmq::message_t>(std::move(frames.front()));
    auto* const data = frame->data<std::byte>();
    const bool is_aligned =
        reinterpret_cast<std::uintptr_t>(data) % alignof(std::complex<double>) == 0;
    return is_aligned ? Payload{{frame, data}, frame->size()}
                      : Payload::copy_of(data, frame->size());
  }
  std::size_t size = 0;
  for (const zmq::message_t& frame : frames) size += frame.size();
  Payload payload = Payload::allocate(size);
  std::byte* next = payload.data();
  for (zmq::message_t& frame : frames) {
    next = std::copy_n(frame.data<std::byte>(), frame.size(), next);
    frame.rebuild();
  }
  return payload;
}

}  // namespace platoon::controller
