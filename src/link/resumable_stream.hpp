#pragma once

// Makes a link's messages outlast its connection. Each side numbers its frames by counting them,
// and keeps them until the other has acknowledged them. A new connection replays the rest.
//
// The acknowledgements also pace the bulk messages, so that no more than a moment's worth waits in
// the buffers of TCP and SSH, where the news of a failure could not overtake it. It does no I/O.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/event_loop.hpp"

namespace platoon::link {

class ResumableStream {
 public:
  // Sends a frame. Unless `may_overtake`, frames must arrive in the order of the calls.
  using Write = std::function<void(std::string_view frame, bool may_overtake)>;

  explicit ResumableStream(Write write, std::function<Clock::time_point()> now = Clock::now)
      : write_(std::move(write)), now_(std::move(now)) {}

  // Until this is called, messages go out as they are, and cannot be replayed.
  void begin();
  bool has_begun() const { return has_begun_; }

  // Bulk messages wait in queues, each of which keeps its order, and which take turns. A message
  // with no queue is urgent, and overtakes them all.
  using QueueId = std::uint32_t;
  static constexpr QueueId kOutputQueue = 0;
  static QueueId queue_of_tunnel(std::uint32_t tunnel) { return tunnel + 1; }
  void send(std::string message, std::optional<QueueId> queue);
  // Calls `on_message` if the frame completes one, as its last step. Throws wire::Malformed.
  void receive(std::string_view frame, const std::function<void(std::string_view)>& on_message);
  // Acknowledges now what `receive` would only after some more bytes. The peer does not answer.
  void acknowledge();

  // Nothing is written from now until `resume`.
  void suspend() { is_suspended_ = true; }
  // What the peer must give to its `resume`. Nothing if the peer had not begun.
  std::optional<std::uint64_t> received() const { return received_; }
  bool can_resume(std::uint64_t peer_received) const;
  void resume(std::uint64_t peer_received);

  bool holds_back(QueueId queue) const { return bulk_.contains(queue); }

 private:
  struct Unacknowledged {
    std::string frame;
    Clock::time_point sent_at;
  };

  struct Queue {
    std::deque<std::string> messages;
    std::size_t offset = 0;  // how much of the first has gone
  };

  void transmit(std::string frame);
  void send_bulk();
  void forget_up_to(std::uint64_t count);
  void take_acknowledgement(std::uint64_t count);

  Write write_;
  std::function<Clock::time_point()> now_;
  bool has_begun_ = false;
  bool is_suspended_ = false;

  std::map<QueueId, Queue> bulk_;  // none is empty
  QueueId last_turn_ = 0;
  std::deque<Unacknowledged> unacknowledged_;
  std::uint64_t acknowledged_ = 0;  // frames
  std::size_t in_flight_ = 0;       // bytes, like the next
  std::size_t window_ = 16 << 10;
  Clock::duration least_delay_ = Clock::duration::max();

  std::optional<std::uint64_t> received_;
  std::size_t unreported_bytes_ = 0;
  std::map<QueueId, std::string> partial_;
};

}  // namespace platoon::link
