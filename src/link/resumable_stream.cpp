#include "link/resumable_stream.hpp"

#include <algorithm>

#include "base/wire.hpp"
#include "link/frames.hpp"

namespace platoon::link {
namespace {

// A message begins with its place in a variant, which is never as high as these. The first two
// kinds are not counted.
constexpr char kBegin = '\xff';
constexpr char kAcknowledgement = '\xfe';
constexpr char kPart = '\xfd';  // like the next, followed by a queue
constexpr char kLastPart = '\xfc';

using QueueId = ResumableStream::QueueId;
constexpr QueueId kUrgent = ~QueueId{0};
constexpr std::size_t kPartHeaderBytes = 1 + sizeof(QueueId);

constexpr std::size_t kAcknowledgedBytes = 2 << 10;
// A long message goes in parts, each of which shows that a slow link is alive.
constexpr std::size_t kUrgentPartBytes = 8 << 10;
constexpr std::size_t kSmallestWindow = 4 * kAcknowledgedBytes;
constexpr std::size_t kLargestWindow = 4 << 20;
// The window grows while frames wait less than this in the buffers on their way.
constexpr std::chrono::milliseconds kQueueingDelay{150};

// The part of `message` from `offset` on, with a header unless it is the whole.
std::string part_of(std::string& message, std::size_t offset, std::size_t size, QueueId queue) {
  const bool is_last = offset + size >= message.size();
  if (offset == 0 && is_last) return std::move(message);
  return ((is_last ? kLastPart : kPart) + wire::encode(queue)).append(message, offset, size);
}

}  // namespace

void ResumableStream::begin() {
  if (!std::exchange(has_begun_, true)) write_({&kBegin, 1}, /*may_overtake=*/false);
}

void ResumableStream::send(std::string message, std::optional<QueueId> queue) {
  if (!has_begun_) return write_(message, !queue);
  if (queue) {
    bulk_[*queue].messages.push_back(std::move(message));
    return send_bulk();
  }
  for (std::size_t offset = 0, size = message.size(); offset < size; offset += kUrgentPartBytes) {
    transmit(part_of(message, offset, kUrgentPartBytes, kUrgent));
  }
}

void ResumableStream::send_bulk() {
  while (!bulk_.empty() && in_flight_ < window_) {
    auto turn = bulk_.upper_bound(last_turn_);
    if (turn == bulk_.end()) turn = bulk_.begin();
    last_turn_ = turn->first;
    auto& [messages, offset] = turn->second;
    const std::size_t left = messages.front().size() - offset;
    const std::size_t size = std::min(left, window_ / 4);
    transmit(part_of(messages.front(), offset, size, last_turn_));
    offset = size == left ? 0 : offset + size;
    if (size == left) messages.pop_front();
    if (messages.empty()) bulk_.erase(turn);
  }
}

void ResumableStream::transmit(std::string frame) {
  if (!is_suspended_) write_(frame, /*may_overtake=*/false);
  in_flight_ += frame.size();
  unacknowledged_.push_back({std::move(frame), now_()});
}

void ResumableStream::receive(std::string_view frame,
                              const std::function<void(std::string_view)>& on_message) {
  const char mark = frame.empty() ? '\0' : frame.front();
  if (mark == kAcknowledgement)
    return take_acknowledgement(wire::decode<std::uint64_t>(frame.substr(1)));
  if (!received_) {
    if (mark != kBegin) return on_message(frame);
    received_ = 0;
    return;
  }
  ++*received_;
  if ((unreported_bytes_ += frame.size()) >= kAcknowledgedBytes) acknowledge();
  if (mark != kPart && mark != kLastPart) return on_message(frame);
  const auto queue = wire::decode<QueueId>(frame.substr(1, sizeof(QueueId)));
  std::string& partial = partial_[queue];
  partial += frame.substr(kPartHeaderBytes);
  if (partial.size() > kMaxFrameBytes) throw wire::Malformed("a message is larger than 16 MiB");
  if (mark == kLastPart) on_message(std::string(std::move(partial_.extract(queue).mapped())));
}

void ResumableStream::acknowledge() {
  unreported_bytes_ = 0;
  write_(kAcknowledgement + wire::encode(received_.value_or(0)), /*may_overtake=*/true);
}

void ResumableStream::take_acknowledgement(std::uint64_t count) {
  if (!can_resume(count)) throw wire::Malformed("it has acknowledged what was not sent");
  if (count == acknowledged_) return;
  const Clock::duration delay = now_() - unacknowledged_[count - acknowledged_ - 1].sent_at;
  least_delay_ = std::min(least_delay_, delay);
  const std::size_t before = in_flight_;
  forget_up_to(count);
  const std::size_t arrived = before - in_flight_;
  if (delay > least_delay_ + kQueueingDelay) {
    window_ -= std::min(arrived / 2, window_ - kSmallestWindow);
  } else if (!bulk_.empty()) {
    window_ = std::min(window_ + arrived, kLargestWindow);
  }
  send_bulk();
}

void ResumableStream::forget_up_to(std::uint64_t count) {
  for (; acknowledged_ < count; ++acknowledged_) {
    in_flight_ -= unacknowledged_.front().frame.size();
    unacknowledged_.pop_front();
  }
}

bool ResumableStream::can_resume(std::uint64_t peer_received) const {
  return peer_received >= acknowledged_ && peer_received - acknowledged_ <= unacknowledged_.size();
}

void ResumableStream::resume(std::uint64_t peer_received) {
  forget_up_to(peer_received);
  is_suspended_ = false;
  // The new connection may take another route.
  least_delay_ = Clock::duration::max();
  for (Unacknowledged& one : unacknowledged_) {
    one.sent_at = now_();
    write_(one.frame, /*may_overtake=*/false);
  }
  send_bulk();
}

}  // namespace platoon::link
